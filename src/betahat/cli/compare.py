"""betahat compare."""

from typing import Any

from betahat.cli import inputs
from betahat.cli.results import comparison_document, print_json
from betahat.core.errors import InputError
from betahat.studies.compare import compare


def run(arguments: Any) -> None:
    inputs.check_outputs([arguments.report, arguments.save], [*(arguments.file or ()), arguments.test])
    if arguments.test and arguments.train_column:
        raise InputError("Give --train-column or --test, not both.")
    table = inputs.training_table(arguments)
    test = inputs.open_scan([arguments.test], arguments) if arguments.test else None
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
            test=test,
            missing=arguments.incomplete,
            min_level_rows=arguments.min_level_rows,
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
