"""One algorithm a file: arrays in, arrays out. All compiled code lives here."""
