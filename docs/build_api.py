"""Write api.md from the docstrings: python docs/build_api.py."""

import inspect
import re
from collections import defaultdict
from pathlib import Path

import betahat
from betahat.estimators.base import Estimator
from betahat.estimators.bias_variance import BiasVariance
from betahat.estimators.comparison import Comparison
from betahat.inference.estimates import Ellipsoid
from betahat.inference.significance import Test

PAGE = Path(__file__).with_name("api.md")
RESULTS = [Comparison, BiasVariance, Test, Ellipsoid]
COMMON = [
    "formula",
    "missing",
    "min_level_rows",
    "fit_intercept",
    "standardize",
    "tune",
    "cv",
    "metric",
    "random_state",
    "n_jobs",
]
INTRODUCTION = """# API reference

Built from the docstrings by `python docs/build_api.py`. `help` shows the same with examples. Signatures
leave out the [shared parameters](#shared-parameters), and what several estimators have is listed once, under
[shared members](#shared-members). Estimators also have scikit-learn's `get_params`, `set_params` and, if they
predict, `score`."""


def docstring(thing):
    """Its own, without the examples, and dedented alike on every version of Python."""
    return inspect.cleandoc(thing.__doc__ or "").split("\nExamples\n---")[0].strip()


def one_line(text):
    return " ".join(text.split())


def markdown(text):
    """Numpydoc as paragraphs, with a list for parameters and attributes."""
    opening, *sections = re.split(r"^(\w+)\n-{3,}\n", text, flags=re.MULTILINE)
    parts = [opening.strip()]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        is_list = title in ("Parameters", "Attributes")
        parts.append("\n".join(map(item, re.split(r"\n(?=\S)", body.strip()))) if is_list else body.strip())
    return "\n\n".join(filter(None, parts))


def item(entry):
    heading, _, description = entry.partition("\n")
    name, _, kind = heading.partition(" : ")
    return f"- `{name}`" + f" ({kind})" * bool(kind) + f": {one_line(description)}" * bool(description)


def call(name, function, omitted=("self",)):
    """The signature without annotations, whose spelling depends on the version of Python."""
    parameters = inspect.signature(function).parameters.values()
    kept = [each.replace(annotation=each.empty) for each in parameters if each.name not in omitted]
    return f"{name}{inspect.Signature(kept)}"


def members(cls):
    """The public methods and properties that betahat defines, as (heading, first paragraph)."""
    found = {}
    for base in reversed([base for base in cls.__mro__ if base.__module__.startswith("betahat.")]):
        for name, member in vars(base).items():
            is_internal = name.startswith("_") or name.endswith("_request") or isinstance(member, classmethod)
            if is_internal or not hasattr(member, "__get__"):
                continue
            heading = call(name, member) if inspect.isfunction(member) else name
            inherited = found.get(name, ("", ""))[1]
            found[name] = heading, one_line(docstring(member).split("\n\n")[0]) or inherited
    return sorted(found.values())


def table(header, rows):
    lines = [" | ".join(cell.replace("|", r"\|") for cell in row) for row in [header, *rows]]
    lines.insert(1, " | ".join(["---"] * len(header)))
    return "\n".join(f"| {line} |" for line in lines)


def owners(some, everyone):
    others = [cls.__name__ for cls in everyone if cls not in some]
    if len(others) < len(some):
        return "All" + f" but {', '.join(others)}" * bool(others)
    return ", ".join(cls.__name__ for cls in some)


def section(thing, signature, own=()):
    listed = "\n".join(f"- `.{heading}`" + f": {text}" * bool(text) for heading, text in own)
    parts = [f"### {thing.__name__}", signature and f"`{signature}`", markdown(docstring(thing)), listed]
    return "\n\n".join(filter(None, parts))


def build():
    public = [getattr(betahat, name) for name in betahat.__all__]
    estimators = [each for each in public if inspect.isclass(each) and issubclass(each, Estimator)]
    classes_with, defaults = defaultdict(list), defaultdict(list)
    for cls in estimators:
        for member in members(cls):
            classes_with[member].append(cls)
        for name, value in cls().get_params().items():
            if name in COMMON:
                defaults[COMMON.index(name), f"`{name}={value!r}`"].append(cls)

    parts = [INTRODUCTION, "## Functions"]
    parts += [section(each, call(each.__name__, each)) for each in public if inspect.isfunction(each)]
    parts.append("## Estimators")
    for cls in estimators:
        own = [member for member in members(cls) if len(classes_with[member]) == 1]
        parts.append(section(cls, call(cls.__name__, cls, COMMON[1:]), own))
    parameters = [(text, owners(some, estimators)) for (_, text), some in sorted(defaults.items())]
    shared = [
        (f"`{heading}`", text, owners(some, estimators))
        for (heading, text), some in sorted(classes_with.items())
        if len(some) > 1
    ]
    parts += [
        "## Shared parameters",
        "[Methods](methods.md#common-parameters) explains them.",
        table(["Parameter", "Of"], parameters),
        "## Shared members",
        table(["Member", "Description", "Of"], shared),
        "The arguments of `fit`:",
        markdown(docstring(Estimator.fit)).partition("\n\n")[2],
        "## Results and other classes",
    ]
    parts += [section(cls, "", members(cls)) for cls in RESULTS]
    for cls in public:
        if inspect.isclass(cls) and cls not in estimators:
            parts.append(section(cls, "" if issubclass(cls, Exception) else call(cls.__name__, cls)))
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(build(), encoding="utf-8")
