"""betahat compare."""

from types import SimpleNamespace

from betahat import storage
from betahat.cli import inputs
from betahat.cli.results import comparison_document, print_json
from betahat.core.errors import InputError
from betahat.report.progress import progress_bar
from betahat.report.verdict import as_text
from betahat.studies import lineup
from betahat.studies.compare import Study


def run(arguments: SimpleNamespace) -> None:
    inputs.check_outputs([arguments.report, arguments.save], [*(arguments.file or ()), arguments.test])
    if arguments.test and arguments.train_column:
        raise InputError("Give --train-column or --test, not both.")
    table = inputs.training_table(arguments)
    test = inputs.open_scan([arguments.test], arguments) if arguments.test else None
    names = inputs.split_list(arguments.methods)
    study = Study(
        named=lineup.labelled((None, name) for name in names) if names else None,
        formula=arguments.formula,
        task=arguments.task,
        metric=arguments.metric,
        missing=arguments.incomplete,
        min_level_rows=arguments.min_level_rows,
        cv=10 if arguments.folds is None else arguments.folds,
        repeats=arguments.repeats,
        tune=arguments.tune,
        random_state=arguments.seed or 0,
        n_jobs=arguments.jobs,
    )
    with inputs.connected(arguments.scheduler):
        with progress_bar():
            roles = (arguments.target, arguments.weights, arguments.groups, arguments.train_column)
            result = study.run(table, *roles, test)
        if arguments.save:
            storage.save(result.fits[result.best], arguments.save)
            inputs.logger.info(f"Saved the best model, {result.best}, as {arguments.save}.")
        if arguments.report:
            from betahat.report.comparison_page import to_html

            to_html(result, arguments.report)
            inputs.logger.info(f"Wrote the report to {arguments.report}.")
    if arguments.json:
        print_json(comparison_document(result))
    else:
        print(as_text(result))
