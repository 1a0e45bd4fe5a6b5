import random

import pytest

import seqprob as sp
from seqprob.cli.spec import model_classes, parse_named_specs, parse_spec


@pytest.mark.parametrize(
    ("spec", "model"),
    [
        ("ngram(n=5)", sp.NGram(n=5)),
        (" NGRAM ( 5, )\n", sp.NGram(n=5)),
        ("hmm", sp.HMM()),
        ("ngram(smoothing=witten-bell)", sp.NGram(smoothing="witten-bell")),
        ("ngram(discount=none)", sp.NGram()),
        ("markov(by_position=true, pseudocount=1e-3)", sp.Markov(by_position=True, pseudocount=0.001)),
        ("rnn(cell=gru)", sp.RNN(cell="gru")),
        ("search(hmm(), states=[8,32])", sp.Search(sp.HMM(), states=[8, 32])),
        ("search(ngram, n=range(2, 5))", sp.Search(sp.NGram(), n=[2, 3, 4])),
        ("search(rnn, cell=(gru, 'lstm'))", sp.Search(sp.RNN(), cell=["gru", "lstm"])),
        ("mixture([ngram(n=6), rnn()])", sp.Mixture([sp.NGram(n=6), sp.RNN()])),
    ],
)
def test_a_spec_is_the_python_call(spec, model):
    assert parse_spec(spec) == model


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("ngrm(n=2)", "Did you mean ngram"),
        ("ngram(order=2)", "'order'.*Its settings are n, smoothing"),
        ("empirical(3)", "It has none"),
        ("ngram(n=-1)", "n must be a whole number"),
        ("ngram(n=2, n=3)", "twice"),
        ("ngram(n=2", "never closed"),
        ("ngram(n=1+1)", r"1 \+ 1 is not a number"),
        ("ngram(**{'n': 2})", "is not a number"),
        ("search(ngram, n=range(10**9))", "is not a number"),
        ("search(ngram, n=range(99999999999999999999))", "up to 100"),
        ("[ngram]", "a model's name"),
        ("none", "a model's name"),
        ("", "Cannot read"),
        ("ngram\0", "Cannot read"),
        ("mixture([" * 500, "Cannot read"),
    ],
    ids=lambda text: ascii(text[:30]),
)
def test_a_bad_spec_is_explained(spec, message):
    with pytest.raises(sp.SeqprobError, match=message):
        parse_spec(spec)


def test_a_spec_is_never_evaluated(tmp_path):
    call = f"open({str(tmp_path / 'made')!r}, 'w')"
    for spec in (call, f"ngram(n={call})", f"ngram(n={call}.fileno())", f'ngram(n=f"{{{call}}}")'):
        with pytest.raises(sp.SeqprobError):
            parse_spec(spec)
    assert not list(tmp_path.iterdir())


def test_the_models_are_exactly_those_that_the_package_exports():
    exported = {kind for kind in vars(sp).values() if isinstance(kind, type) and issubclass(kind, sp.Model)}
    assert set(model_classes().values()) == exported - {sp.Model}


def test_specs_may_be_named():
    named = parse_named_specs(["my trigram = ngram(n=3)", "markov(order=2)"])
    assert named == {"my trigram": sp.NGram(n=3), "Markov(order=2)": sp.Markov(order=2)}
    with pytest.raises(sp.SeqprobError, match="twice"):
        parse_named_specs(["hmm", "HMM()"])


def random_model(rng, depth=0):
    plain = [
        sp.NGram(n=rng.randint(1, 9), discount=rng.choice([None, "tuned", rng.uniform(0.1, 0.9)])),
        sp.Markov(order=rng.randint(0, 5), pseudocount=10 ** rng.uniform(-9, 2)),
        sp.Search(sp.HMM(iterations=rng.randint(1, 99)), states=rng.sample(range(1, 99), rng.randint(1, 3))),
        sp.RNN(cell=rng.choice(["gru", "vanilla"]), dropout=rng.random() / 2),
    ]
    if depth < 3 and rng.random() < 0.4:
        return sp.Mixture([random_model(rng, depth + 1) for _ in range(2)])
    return rng.choice(plain)


def test_what_a_model_prints_reads_back_the_same():
    rng = random.Random(0)
    for model in (random_model(rng) for _ in range(200)):
        assert parse_spec(str(model)) == parse_spec(str(model).lower()) == model


def test_any_setting_and_any_damage_gives_a_model_or_a_clear_error(monkeypatch):
    rng, classes = random.Random(1), model_classes()
    monkeypatch.setattr("seqprob.cli.spec.model_classes", lambda: classes)  # or each spec looks them up again
    values = ["0", "1", "3", "-1", "0.5", "1e999", "9" * 400, "1j", "none", "true", "x", "''", "b''", "..."]
    values += ["[]", "[1, 2]", "[[1]]", "[x]", "ngram()", "[hmm()]", "[[hmm()]]"]
    specs = [
        f"{name}({lead}{setting}={value})"
        for name, kind in classes.items()
        for lead in ("", "markov, ")
        for setting in [*kind.__dataclass_fields__, "order"]
        for value in values
    ]
    for _ in range(1500):
        text = list(str(random_model(rng)))
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(text))
            text[at : at + rng.randint(0, 3)] = rng.choice([*"()[]{},=-*.'\"\\#:é\n\udc80", *values])
        specs.append("".join(text))
    built = 0
    for spec in specs:
        try:
            built += isinstance(parse_spec(spec), sp.Model)
        except sp.SeqprobError as error:
            assert "the model" in str(error)
    assert 100 < built < len(specs)
