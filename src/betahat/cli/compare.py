"""betahat compare."""

from types import SimpleNamespace

from betahat import storage
from betahat.cli import inputs
from betahat.cli.results import comparison_document, print_json
from betahat.core.errors import InputError
from betahat.report.comparison_sections import as_text
from betahat.report.progress import progress_bar
from betahat.studies import lineup
from betahat.studies.compare import Study


def run(arguments: SimpleNamespace) -> None:
    inputs.check_outputs([arguments.report, arguments.save], [*(arguments.file or ()), arguments.test])
    if arguments.test and arguments.train_column:
        raise InputError("Give --train-column or --test, not both.")
    if sum(map(bool, (arguments.time, arguments.rows_in_order, arguments.no_time))) > 1:
        raise InputError("Give only one of --time, --rows-in-order and --no-time.")
    table = inputs.training_table(arguments, with_unused=True)
    test = inputs.open_scan([arguments.test], arguments) if arguments.test else None
    names = inputs.split_list(arguments.methods)
    study = Study(
        named=lineup.labelled((None, name) for name in names) if names else None,
        formula=arguments.formula,
        task=arguments.task,
        metric=arguments.metric,
        missing=arguments.incomplete,
        min_level_rows=arguments.min_level_rows,
        drop=arguments.unused,
        time=arguments.time or arguments.rows_in_order or (False if arguments.no_time else None),
        cv=arguments.folds,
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
            for message in result.checks["message"][result.checks["kind"].isin(["leak", "groups"])][:1]:
                inputs.logger.info(f"Before you use it: {message}")
        if arguments.report:
            from betahat.report.comparison_page import to_html

            to_html(result, arguments.report)
            inputs.logger.info(f"Wrote the report to {arguments.report}.")
    if arguments.json:
        print_json(comparison_document(result))
    else:
        print(as_text(result))
