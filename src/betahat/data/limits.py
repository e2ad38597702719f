"""The largest inputs that are accepted. Each is checked before the memory for it is asked for."""

MOST_LEVELS = 10_000  # of one factor
MOST_CONTRAST_LEVELS = 1_000  # of a factor coded by a full matrix, such as contr.sum
MOST_POLYNOMIAL_LEVELS = 30  # under contr.poly; beyond, rounding spoils the highest degrees
MOST_CLASSES = 1_000
MOST_EXPANDED_COLUMNS = 100_000  # made by factors, interactions and splines
MOST_EXPANDED_VALUES = 2**30  # of a table held as one matrix, for the methods that work on rows: 8 GB
MOST_FORMULA_CHARACTERS = 100_000
MOST_FORMULA_DEPTH = 50  # of brackets
MOST_FORMULA_TERMS = 50_000
MOST_BASIS_COLUMNS = 200  # of one polynomial or spline
MOST_POOLED_LEVELS = 1_000_000  # of one factor, before its rare ones are pooled
MOST_ROW_BYTES = 2**24  # of delimited text
MOST_SHEET_CELLS = 50_000_000
MOST_WORKBOOK_BYTES = 2**31  # unpacked
