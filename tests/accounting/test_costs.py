from pathlib import Path

import pytest

from cbmbench.tables.costs import break_even
from conftest import flags, write_dataset

COUNTS = ("calls", "judgements", "input_tokens", "output_tokens", "cost_usd")


def test_break_even_is_the_first_text_at_which_a_method_is_cheaper():
    assert break_even((10, 0), (0, 2)) == 6
    assert break_even((10, 1), (1, 3)) == 5
    assert break_even((0, 1), (0, 2)) == 1
    assert break_even((0, 2), (5, 2)) is None


def test_cost_splits_by_phase_and_step_and_bills_the_judge_apart(server, hosted, cli):
    command = ["run", "-m", "structcbm", "-m", "llm-icl", "-d", "demo", "--set", "structcbm.finetune=false"]
    structcbm, icl = cli(*command, *flags(hosted), "--out", "first", "--format", "json").json()
    report = cli("cost", "first", "--format", "json").json()
    steps = {(step["variant"].partition("[")[0], step["phase"], step["step"]) for step in report["steps"]}
    assert steps >= {
        ("structcbm", "fit", "propose prototypes"),
        ("structcbm", "fit", "annotate discriminative"),
        ("structcbm", "judge", "judge concepts"),
        ("llm-icl", "predict", "classify"),
    }
    methods, judge = report["totals"]["methods"], report["totals"]["judge"]
    assert methods["paid_usd"] + judge["paid_usd"] == pytest.approx(server.billed())
    assert methods["cost_usd"] == pytest.approx(structcbm["cost_usd"] + icl["cost_usd"])
    assert methods["saved_usd"] == 0 < judge["cost_usd"]
    outlook = next(row for row in report["outlooks"] if row["variant"] == structcbm["variant"])
    texts = outlook["overtakes_llm_icl_at"]
    assert (texts - 1) * icl["cost_usd"] / 60 <= structcbm["cost_usd"] < texts * icl["cost_usd"] / 60
    assert f"{texts} texts" in cli("cost", "first").out

    cli(*command, *flags(hosted), "--out", "second")
    again = cli("cost", "second", "--format", "json").json()["totals"]["methods"]
    assert (again["paid_usd"], again["saved_usd"]) == (0, pytest.approx(methods["cost_usd"]))
    as_gpt = cli("cost", "second", "--price-as", "openai:gpt-4o", "--format", "json").json()["totals"]["methods"]
    tokens = [structcbm[name] + icl[name] for name in ("input_tokens", "output_tokens")]
    assert as_gpt["cost_usd"] == pytest.approx((2.5 * tokens[0] + 10 * tokens[1]) / 1e6)
    assert cli("cost", "second", "--price-as", "qwen:qwen-plus").code == 2
    assert "needs a hosted PROVIDER:MODEL" in cli("cost", "second", "--price-as", "local:foo").err


def test_an_unknown_price_is_never_zero(hosted, cli):
    del hosted["price"]
    command = ["run", "-m", "llm-direct", "-d", "demo", "--out", "run", *flags(hosted)]
    assert "unknown" in cli(*command).out
    assert cli("cost", "run", "--format", "json").json()["totals"]["methods"]["paid_usd"] is None
    assert cli(*command, "--dry-run", "--format", "json").json()[0]["cost_usd"] is None
    assert cli(*command, "--price", "1,2", "--format", "json").json()[0]["cost_usd"] > 0


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("llm-direct", []),
        ("llm-icl", []),
        ("probe", []),
        ("structcbm", ["finetune=false"]),
        ("structcbm", ["finetune=false", "neighbors=1", "tuning_mode=performance"]),
        ("tbm", ["rounds=3"]),
        ("c3m", ["n_concepts=3", "min_steps=1", "epochs=1"]),
        ("cbllm", ["n_concepts=3", "min_steps=1", "epochs=1"]),
        ("ctcbm", ["source=union", "n_concepts=3", "min_steps=1", "epochs=1", "epsilon=1"]),
        ("sparsecbm", ["n_concepts=3", "min_steps=1", "epochs=1", "pruning_steps=1", "fisher_batches=1"]),
    ],
)
@pytest.mark.slow
def test_a_dry_run_contains_the_real_figures(method, settings, server, hosted, cli, tiny_bert, few_steps):
    settings = settings + [f"backbone={tiny_bert}"] * ("epochs=1" in settings)
    command = ["run", "-m", method, "-d", "demo", "--shots", 4, "--test-size", 30, "--out", "run", *flags(hosted)]
    command += [f"--set={method}.{setting}" for setting in settings] + ["--format", "json"]
    forecasts = {row["part"]: row for row in cli(*command, "--dry-run").json()}
    assert not server.requests
    assert not Path("run").exists()

    cell = cli(*command).json()[0]
    judged = [step for step in cli("cost", "run", "--format", "json").json()["steps"] if step["phase"] == "judge"]
    assert bool(judged) == ("judge" in forecasts) == (cell["n_concepts"] is not None)
    judging = {name: sum(step[name] for step in judged) for name in COUNTS}
    for part, real in zip(forecasts, [cell, judging], strict=False):
        for name in COUNTS:
            assert forecasts[part][name][0] <= real[name] <= forecasts[part][name][1], (part, name)
    if cell["n_concepts"] is None:
        assert forecasts["method"]["calls"] == [cell["calls"]] * 2


def test_a_dry_run_needs_no_key_and_counts_a_repeated_text_once(cli):
    dataset = write_dataset([("a", "x"), ("b", "y")], [("c", "x"), ("c", "x"), ("d", "y")])
    result = cli("run", "-m", "llm-direct", "-d", dataset, "--llm", "openai:gpt-4o", "--dry-run")
    assert result.code == 0
    assert [part.strip() for part in result.out.splitlines()[2].split("|")][5] == "2"
    assert "$2.5 in and $10 out" in result.out
