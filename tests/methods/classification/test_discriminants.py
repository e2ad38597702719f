import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import log_softmax
from sklearn.base import clone
from sklearn.model_selection import KFold

import betahat as bh
from tests.support import ESL, answers_of_r

pytestmark = pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")

R = answers_of_r("discriminants")
MODELS = [bh.LDA(), bh.LDA(n_components=1), bh.QDA(), bh.RDA(alpha=0.4, gamma=0.7), bh.IndicatorRegression()]
KINDS = [
    "plain",
    "aliased",
    "separating",
    "flat in a class",
    "rare level",
    "one member",
    "small class",
    "wide",
]
every_model = pytest.mark.parametrize("model", MODELS, ids=repr)
every_kind = pytest.mark.parametrize("kind", KINDS)


def close(actual, expected, tolerance=1e-9):
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


def problem(kind="plain", n=60):
    """Rows, classes and new rows, in 1024ths so that adding a timestamp to them rounds nothing."""
    rng = np.random.default_rng(0)
    p, y = 80 if kind == "wide" else 6, np.arange(n + 20) % 3
    if kind in ("one member", "small class"):
        y[: 1 if kind == "one member" else 4] = 3
    X = rng.normal(size=(len(y), p)) * (1 + y[:, None] / 3) + 0.7 * rng.normal(size=(4, p))[y]
    X = np.round((X + rng.normal(size=(len(y), 1))) * 1024) / 1024
    if kind == "aliased":
        X[:, 2], X[:, 4] = X[:, 0] - 2 * X[:, 1], 0.25
        X[n:, 2] += 0.5
    if kind == "separating":
        X[:, 1] = y == 0
    if kind == "flat in a class":
        X[:n][y[:n] == 2, 1] = 0.5
    if kind == "rare level":
        X[:, 1] = (np.arange(len(y)) % 4 == 0) & (y != 2)
    return X[:n], y[:n], X[n:]


def probabilities(model, X, y, new, **options):
    return clone(model).fit(X, y, **options).predict_proba(new)


def gaussian_rule(X, y, new, covariances):
    """ESL 4.12."""
    scores = []
    for k, covariance in zip(np.unique(y), covariances, strict=True):
        deviations = new - X[y == k].mean(axis=0)
        distances = (deviations * np.linalg.solve(covariance, deviations.T).T).sum(axis=1)
        scores.append(np.log(np.mean(y == k)) - (np.linalg.slogdet(covariance)[1] + distances) / 2)
    return log_softmax(np.transpose(scores), axis=1)


def covariances(X, y):
    classes = [X[y == k] for k in np.unique(y)]
    residuals = np.vstack([rows - rows.mean(axis=0) for rows in classes])
    pooled = residuals.T @ residuals / (len(y) - len(classes))
    return [np.cov(rows.T) if len(rows) > 1 else None for rows in classes], pooled


@pytest.mark.parametrize("case", ["shares", "given"])
def test_agrees_with_mass(case):
    X, y, new, expected = np.array(R["X"]), R["y"], np.array(R["new"]), R[case]
    priors = expected["priors"] if case == "given" else None
    close(probabilities(bh.QDA(priors=priors), X, y, new), expected["qda"], 1e-12)
    for rank in (1, 2, 3):
        close(
            probabilities(bh.LDA(n_components=rank, priors=priors), X, y, new), expected[f"lda{rank}"], 1e-12
        )
    model = bh.LDA(priors=priors).fit(X, y)
    signs = np.sign(model.scalings_[0] * expected["scalings"][0])
    close(model.scalings_ * signs, expected["scalings"], 1e-12)
    close(model.transform(new) * signs, expected["coordinates"], 1e-12)
    close(model.explained_variance_ratio_, expected["shares"], 1e-12)
    close(model.means_, expected["means"], 1e-12)
    close(model.priors_, expected["priors"], 1e-12)


@pytest.mark.skipif(not ESL.exists(), reason="The book's data are not at hand.")
def test_reproduces_the_vowel_results():
    published = json.loads((ESL / "published.json").read_text())
    train, test = (pd.read_csv(ESL / f"vowel_{name}.csv") for name in ("train", "test"))

    def errors(model):
        model.fit(train, "y")
        return [int((model.predict(rows) != rows.y).sum()) for rows in (train, test)]

    for name, model in {
        "lda": bh.LDA(),
        "qda": bh.QDA(),
        "linear_regression": bh.IndicatorRegression(),
    }.items():
        assert errors(model) == published["table_4_1"][name]["errors"]
    for name, models in {
        "figure_4_7": [bh.RDA(alpha=alpha, gamma=1) for alpha in published["figure_4_7"]["alpha"]],
        "figure_4_10": [bh.LDA(n_components=rank) for rank in range(1, 11)],
    }.items():
        expected = [published[name]["train_errors"], published[name]["test_errors"]]
        assert np.transpose([errors(model) for model in models]).tolist() == expected


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("kind", ["plain", "flat in a class", "one member", "small class", "wide"])
def test_rda_path_is_the_formula(kind, standardize):
    X, y, new = problem(kind)
    own, pooled = covariances(X, y)
    scalar = np.diag(pooled.diagonal()) if standardize else pooled.diagonal().mean() * np.eye(len(pooled))
    gammas = [0, 0.6] if kind == "wide" else [0, 0.6, 1]
    path = bh.RDA(alpha=[0, 0.3, 0.99], gamma=gammas, standardize=standardize).path(X, y)
    for point, (alpha, gamma) in enumerate(zip(*path.parameters.values(), strict=True)):
        target = gamma * pooled + (1 - gamma) * scalar
        blends = [target if each is None else alpha * each + (1 - alpha) * target for each in own]
        close(path.predict(new)[:, point], gaussian_rule(X, y, new, blends))
        close(path.take([point]).predict(new)[:, 0], gaussian_rule(X, y, new, blends))


@every_kind
def test_rda_runs_from_lda_to_qda(kind):
    X, y, new = problem(kind)
    for ours, end in [(bh.RDA(alpha=0, gamma=1), bh.LDA()), (bh.RDA(alpha=1, gamma=0.5), bh.QDA())]:
        close(ours.fit(X, y).predict_proba(new), end.fit(X, y).predict_proba(new))
        assert ours.df_ == end.df_


@every_kind
@pytest.mark.parametrize("standardize", [True, False])
def test_rda_does_not_jump_at_qda(kind, standardize):
    X, y, _ = problem(kind)
    new = (X[3:] + X[:-3]) / 2
    near = bh.RDA(alpha=1 - 1e-12, gamma=0.5, standardize=standardize)
    close(probabilities(near, X, y, new), probabilities(bh.QDA(), X, y, new), 1e-3)
    below, above = (probabilities(near.set_params(alpha=0.99 + step), X, y, new) for step in (0, 1e-12))
    close(above, below, 1e-6)


@pytest.mark.parametrize("noise", [0, 1e-12, 1e-8, 1e-6, 1e-5, 1e-4])
@pytest.mark.parametrize("slope", [0, 0.5])
@pytest.mark.parametrize("width", [2, 5])
def test_a_class_on_a_line_is_told_apart_with_any_noise_or_none(width, slope, noise):
    X, y = np.random.default_rng(0).normal(size=(600, width)), np.arange(600) % 2
    X[y == 1, 1:] = slope * X[y == 1, :1] + noise * X[y == 1, 1:]
    for model in bh.QDA(), bh.RDA(alpha=1 - 1e-8, gamma=0.5):
        assert model.fit(X[:100], y[:100]).score(X[100:], y[100:]) > 0.995


@pytest.mark.parametrize("kind", ["flat in a class", "rare level", "small class"])
def test_a_little_noise_changes_little(kind):
    X, y, new = problem(kind)
    if kind == "small class":
        X[:4] = X[0] + np.outer(range(4), X[1])
    noisy = X + 1e-7 * np.random.default_rng(1).normal(size=X.shape)
    new = np.vstack([X, new])
    close(probabilities(bh.QDA(), noisy, y, new), probabilities(bh.QDA(), X, y, new), 1e-4)


def test_a_tight_class_keeps_its_own_covariance():
    X, y, _ = problem()
    X[y == 2, 1] *= 1e-3
    close(probabilities(bh.QDA(), X, y, X), np.exp(gaussian_rule(X, y, X, covariances(X, y)[0])), 1e-7)


def test_lacking_a_level_is_worth_the_odds_that_other_rows_lack_it():
    X, y, new = problem("rare level")
    with pytest.warns(bh.BetahatWarning, match=r"class 'y' \(20 rows\).*column 'b'\..*RDA"):
        model = bh.QDA().fit(pd.DataFrame(X, columns=list("abcdef")), np.array(list("wxyz"))[y])
    own, pooled = covariances(X, y)
    own[2] += np.mean(X[y != 2, 1] == 0) ** 2 * np.outer(pooled[1], pooled[1]) / pooled[1, 1]
    close(model.predict_log_proba(new), gaussian_rule(X, y, new, own))


def test_streamed_folds_fill_flat_directions_as_folds_in_memory_do(tmp_path):
    X, y, _ = problem("rare level")
    table = pd.DataFrame(X, columns=list("abcdef")).assign(y=y)
    table.to_parquet(tmp_path / "rows.parquet")
    model = bh.RDA(alpha=[0.5, 0.995, 1], gamma=1, cv=3)
    close(clone(model).fit(bh.scan(tmp_path / "rows.parquet"), "y").cv_, model.fit(table, "y").cv_)


def test_degrees_of_freedom_follow_the_rank():
    X, y, _ = problem("aliased")
    assert [clone(model).fit(X, y).df_ for model in MODELS] == [2 * 5, 2 + 5, 2 * 15, 2 * 9, 2 * 5]


@pytest.mark.parametrize("n_classes", [2, 3])
def test_log_odds_are_those_of_the_predictions(n_classes):
    X, y, new = problem()
    model = bh.LDA().fit(X, y % n_classes)
    logs, table = model.predict_log_proba(new), model.log_odds_
    assert table.shape == (n_classes - 1, 7)
    close(np.column_stack([np.ones(len(new)), new]) @ table.to_numpy().T, logs[:, 1:] - logs[:, :1])
    close((new @ model.coef_.T + model.intercept_).squeeze(), model.decision_function(new))


@pytest.mark.parametrize("kind", ["plain", "rare level", "wide"])
@pytest.mark.parametrize("model", [bh.LDA(n_components=[0, 1, 2]), bh.RDA(alpha=[0, 0.5, 1], gamma=[0.5, 1])])
def test_cv_is_naive_refitting(model, kind):
    X, y, _ = problem(kind)
    y[0] = 3  # absent from one training fold
    folds = KFold(3, shuffle=True, random_state=0)
    curve = clone(model).set_params(cv=folds).fit(X, y).cv_
    for point in curve.to_dict("records"):
        fixed, truth = {name: point[name] for name in list(point)[:-3]}, np.zeros(len(y))
        for train, test in folds.split(X):
            fit = clone(model).set_params(**fixed).fit(X[train], y[train])
            truth[test] = (fit.predict_proba(X[test]) * (fit.classes_ == y[test, None])).sum(axis=1)
        close(point["error"], -np.log(np.maximum(truth, 1e-15)).mean())


def test_only_a_sequence_of_ranks_is_tuned():
    X, y, _ = problem()
    assert bh.LDA().fit(X, y).cv_ is None
    assert bh.LDA(n_components=1).fit(X, y).transform(X).shape == (60, 1)
    assert not bh.RDA().fit(X, y).summary().notes
    with pytest.raises(ValueError, match="can be at most 2"):
        bh.LDA(n_components=3).fit(X, y)


@every_kind
@every_model
def test_units_and_order_do_not_matter(model, kind):
    X, y, new = problem(kind)
    expected, rng = probabilities(model, X, y, new), np.random.default_rng(1)
    rows, columns = rng.permutation(len(y)), rng.permutation(X.shape[1])
    scales = np.resize([1e12, 1e-12, -1], X.shape[1])
    close(probabilities(model, X * scales, y, new * scales), expected, 1e-8)
    close(probabilities(model, X + 1.7e9, y, new + 1.7e9), expected, 1e-8)
    close(probabilities(model, X[rows][:, columns], y[rows], new[:, columns]), expected, 1e-8)
    close(probabilities(model, sparse.csr_array(X), y, sparse.csr_array(new)), expected, 1e-8)


@every_model
def test_an_alias_of_rounded_timestamps_is_still_one(model):
    X, y, _ = problem("aliased")
    assert clone(model).fit(X / 300 + 1.7e9, y).df_ == clone(model).fit(X, y).df_


@every_kind
@every_model
def test_weights_are_repeated_rows(model, kind):
    X, y, new = problem(kind)
    weights = np.resize([3, 1, 0, 2, 4], len(y))
    repeated = probabilities(model, X.repeat(weights, axis=0), y.repeat(weights), new)
    close(probabilities(model, X, y, new, sample_weight=weights), repeated, 1e-8)


@every_model
@pytest.mark.parametrize(("copies", "weight"), [(2, 0.5), (1, 1 / 60), (1, 1 / 20)])
def test_fractional_weights(model, copies, weight):
    X, y, new = problem()
    weights = np.full(60 * copies, weight)
    weighted = probabilities(model, X.repeat(copies, axis=0), y.repeat(copies), new, sample_weight=weights)
    close(weighted, probabilities(model, X, y, new))


@pytest.mark.parametrize("model", [bh.LDA(), bh.QDA(), bh.IndicatorRegression()], ids=repr)
def test_aliased_columns_add_nothing(model):
    X, y, _ = problem("aliased")
    kept = X[:, [0, 1, 3, 5]]
    with pytest.warns(bh.BetahatWarning, match="columns 'a', 'b', 'c' are aliased"):
        model.fit(pd.DataFrame(X, columns=list("abcdef")), y)
    close(model.predict_proba(X), probabilities(model, kept, y, kept))


@pytest.mark.parametrize("model", [bh.LDA(), bh.QDA()], ids=repr)
def test_a_column_constant_within_classes_separates_them(model):
    X, y, _ = problem("separating")
    with pytest.warns(bh.BetahatWarning, match="column 'b'.*RDA") as caught:
        model.fit(pd.DataFrame(X, columns=list("abcdef")), y)
    assert len(caught) == 1
    close(model.predict_proba(X)[:, 0], y == 0)


def test_a_distant_class_does_not_blur_the_others():
    X, y, new = problem()
    X[y == 2] += 2.0**23
    own, pooled = covariances(X, y)
    close(probabilities(bh.QDA(), X, y, new), np.exp(gaussian_rule(X, y, new, own)), 1e-7)
    assert (bh.LDA().fit(X, y).predict(new) == gaussian_rule(X, y, new, [pooled] * 3).argmax(axis=1)).all()


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("one member", r"class 'z' \(1 row\).*'a'.*RDA"),
        ("small class", r"class 'z' \(4 rows\).*3 directions.*RDA"),
    ],
)
def test_a_class_with_too_few_rows_takes_the_pooled_variance(kind, message):
    X, y, new = problem(kind)
    with pytest.warns(bh.BetahatWarning, match=message):
        model = bh.QDA().fit(pd.DataFrame(X, columns=list("abcdef")), np.array(list("wxyz"))[y])
    own, pooled = covariances(X, y)
    filled = []
    for covariance in own:
        covariance = 0 * pooled if covariance is None else covariance
        values, vectors = np.linalg.eigh(covariance)
        flat = vectors[:, values < 1e-12]
        filled.append(covariance + pooled @ flat @ np.linalg.solve(flat.T @ pooled @ flat, flat.T @ pooled))
    close(model.predict_log_proba(new), gaussian_rule(X, y, new, filled))


@every_kind
@pytest.mark.parametrize("model", [bh.QDA(), bh.RDA(alpha=0.4, gamma=0.7, standardize=False)], ids=repr)
def test_many_rows_are_predicted_as_few_are(model, kind):
    X, y, new = problem(kind)
    model.fit(X, y)
    close(model.predict_log_proba(np.tile(new, (60, 1)))[-20:], model.predict_log_proba(new))


@every_model
@pytest.mark.parametrize("size", [1e6, 1e200])
def test_probabilities_never_overflow(model, size):
    X, y, new = problem()
    close(probabilities(model, X, y, np.tile(new, (60, 1)) * size).sum(axis=1), 1)


@every_model
def test_constant_columns_leave_the_priors(model):
    model, y = clone(model), np.array([0, 0, 0, 1, 1, 2])
    model.set_params(**{"n_components": None} if isinstance(model, bh.LDA) else {})
    for width in (2, 9):
        close(probabilities(model, np.full((6, width), 0.3), y, np.ones((1, width))), [[1 / 2, 1 / 3, 1 / 6]])


@every_model
@pytest.mark.parametrize("kind", ["plain", "wide"])
def test_a_missing_value_is_named(model, kind):
    X, y, _ = problem(kind)
    X[7, 2] = np.nan
    with pytest.raises(ValueError, match="row 7"):
        clone(model).fit(X, y)


@pytest.mark.parametrize(
    "priors", [[0.5, 0.5], [0.5, 0.5, 0], [1, 1, 1], "equal", pd.Series([0.5, 0.3, 0.2])]
)
def test_bad_priors_are_refused(priors):
    X, y, _ = problem()
    with pytest.raises(ValueError, match="priors must be a list of 3 positive numbers"):
        bh.QDA(priors=priors).fit(X, y)


@pytest.mark.parametrize("model", [bh.LDA(n_components=[1, 2]), bh.QDA(), bh.RDA(cv=3)], ids=repr)
def test_a_file_gives_the_model_that_its_table_does(model, tmp_path):
    wine = bh.load_example("wine")
    wine.to_csv(tmp_path / "wine.csv", index=False)
    streamed = pickle.loads(pickle.dumps(clone(model).fit(bh.scan(tmp_path / "wine.csv"), "cultivar")))
    close(streamed.predict_proba(wine), probabilities(model, wine, "cultivar", wine))
    assert "alcohol" in str(streamed.summary())
