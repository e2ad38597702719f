"""betahat fit."""

import ast
from dataclasses import replace
from types import SimpleNamespace

from betahat import storage
from betahat.cli import inputs
from betahat.cli.options import TUNING_VALUES
from betahat.cli.results import model_document, print_json
from betahat.core.errors import InputError, check_choice, listing, unknown
from betahat.core.threads import use_threads
from betahat.data.dataset import Dataset, with_dataset
from betahat.data.encoding.schema import Selection
from betahat.data.formula.terms import Factor, parse_formula
from betahat.data.roles import response_is_classes
from betahat.data.sources.source import source_of
from betahat.methods import registry
from betahat.methods.candidate import Candidate
from betahat.methods.fit import Fit
from betahat.report.progress import progress_bar
from betahat.report.summary import summary

_PARAMETER_OF = {
    "family": "family",
    "link": "link",
    "tune": "tune",
    "metric": "metric",
    "folds": "cv",
    "covariance": "covariance",
    "incomplete": "missing",
    "min_level_rows": "min_level_rows",
}


def run(arguments: SimpleNamespace) -> None:
    inputs.check_outputs([arguments.save], arguments.file or ())
    if arguments.task is not None:
        check_choice("--task", arguments.task, ("regression", "classification"))
    name = registry.entries(arguments.method)[0].name if arguments.method else arguments.family and "glm"
    if name == "baseline":
        raise unknown("method", arguments.method, registry.offered(registry.NUMBER, registry.CLASSES))
    table = inputs.training_table(arguments)
    classify = arguments.task == "classification" if arguments.task else None
    classify = registry.classifies(name) if name and classify is None else classify
    with inputs.connected(arguments.scheduler), use_threads(arguments.jobs), progress_bar():
        if name is None:
            classify = _has_classes(table, arguments) if classify is None else classify
            name = "logistic" if classify else "ols"
        specification = _candidate(name, bool(classify), arguments).specification(for_fit=True)
        specification = replace(
            specification, classify=classify, is_task_given=bool(arguments.task), drop_identifiers=True
        )

        def fit_to(dataset: Dataset) -> Fit:
            return _candidate(name, bool(dataset.schema.classes), arguments).fit_to(dataset)

        model = with_dataset(
            table, arguments.target, arguments.weights, arguments.groups, specification, fit_to
        )
    if arguments.method is None and arguments.task is None and arguments.family is None:
        task = "classes" if classify else "a number"
        inputs.logger.info(
            f"The response is taken to be {task}, so the method is {name}. --task changes that."
        )
    if arguments.save:
        storage.save(model, arguments.save)
    if arguments.json:
        print_json({"method": name} | model_document(model))
    else:
        print(summary(model))


def _has_classes(table: object, arguments: SimpleNamespace) -> bool:
    source = source_of(table)
    assert source is not None
    formula = parse_formula(arguments.formula, tuple(source.columns)) if arguments.formula else None
    responses = formula.responses if formula else (Factor(arguments.target),)
    if len(responses) != 1 or (formula and formula.absorbed):
        return False
    names = (*responses[0].inputs, *filter(None, [arguments.weights]), *inputs.group_names(arguments))
    selection = Selection(names, arguments.weights, "drop", names)
    return response_is_classes(source, selection, responses[0], not (formula and formula.offsets))


def _candidate(name: str, classify: bool, arguments: SimpleNamespace) -> Candidate:
    entry = registry.entry_for(name, classify)
    model = Candidate.of(entry.method, formula=arguments.formula, n_jobs=arguments.jobs, **entry.presets)
    known = model.parameters
    flags = {flag: value for flag, value in vars(arguments).items() if value is not None}
    given = {each.name: _value(flags[each.name]) for each in TUNING_VALUES if each.name in flags}
    given |= {key: flags[flag] for flag, key in _PARAMETER_OF.items() if flag in flags}
    if arguments.seed is not None and "random_state" in known:
        given["random_state"] = arguments.seed
    for setting in arguments.set or ():
        key, equals, text = setting.partition("=")
        if not equals:
            raise InputError(f"--set takes NAME=VALUE, not {setting!r}.")
        given[key.strip().replace("-", "_")] = _value(text)
    for key in given:
        if key not in known:
            raise InputError(f"{name} has no parameter {key!r}. It has {listing(sorted(known), 20)}.")
    return model.changed(**given)


def _value(text: str) -> object:
    """A number, true, false, none or a word; or a list of them, separated by commas."""
    words = {"true": True, "false": False, "none": None}
    if text.strip().lower() in words:
        return words[text.strip().lower()]
    try:
        return ast.literal_eval(text.strip())
    except (ValueError, SyntaxError, RecursionError, MemoryError, TypeError):
        return [_value(item) for item in text.split(",")] if "," in text else text.strip()
