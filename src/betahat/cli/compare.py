"""betahat compare."""

from typing import Any

from betahat.cli import inputs
from betahat.cli.results import comparison_document, print_json
from betahat.core.errors import InputError
from betahat.data.sources import source_of
from betahat.data.table import is_text
from betahat.studies.compare import compare


def run(arguments: Any) -> None:
    inputs.check_outputs([arguments.report, arguments.save], [*(arguments.file or ()), arguments.test])
    if arguments.test and arguments.train_column:
        raise InputError("Give --train-column or --test, not both.")
    table = inputs.training_table(arguments)
    with inputs.connected(arguments.scheduler):
        result = compare(
            table,
            arguments.target,
            formula=arguments.formula,
            methods=inputs.split_list(arguments.methods) or None,
            task=arguments.task,
            metric=arguments.metric,
            sample_weight=arguments.weights,
            groups=arguments.groups,
            train_column=arguments.train_column,
            test=_test_table(table, arguments) if arguments.test else None,
            cv=10 if arguments.folds is None else arguments.folds,
            repeats=arguments.repeats,
            tune=arguments.tune,
            random_state=arguments.seed or 0,
            n_jobs=arguments.jobs,
        )
        if arguments.save:
            result.models[result.best].save(arguments.save)
            inputs.logger.info(f"Saved the best model, {result.best}, as {arguments.save}.")
        if arguments.report:
            result.to_html(arguments.report)
            inputs.logger.info(f"Wrote the report to {arguments.report}.")
    if arguments.json:
        print_json(comparison_document(result))
    else:
        print(result)


def _test_table(training: Any, arguments: Any) -> Any:
    """A column that is text in training is read as text here too, whatever its test values look like."""
    source = source_of(training)
    assert source is not None
    text = [name for name, column in source.head(source.columns).columns.items() if is_text(column)]
    scan = inputs.open_scan([arguments.test], arguments, text)
    return inputs.loaded(scan, [name for name in scan.columns if name in source.columns], arguments)
