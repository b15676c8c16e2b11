"""The commands that use a saved model."""

import shlex
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from cbmbench.cli import options
from cbmbench.errors import CbmbenchError, InputError, unambiguous, unknown_name
from cbmbench.formats import as_json, check_format
from cbmbench.outputs import OutputFile
from cbmbench.workspace.settings import MODEL

STATES = {"present": True, "absent": False}


def predict(
    model: options.Model,
    file: Annotated[
        Path | None,
        Argument(
            metavar="[FILE]", help="CSV, TSV, JSON, JSON Lines, Parquet or xlsx. Default: lines on standard input."
        ),
    ] = None,
    text: Annotated[
        list[str] | None, Option("--text", metavar="TEXT", help="In place of a file. Repeat for more.")
    ] = None,
    review_share: Annotated[
        float | None, Option(metavar="P", help="Mark this share of the rows, which most needs a person.")
    ] = None,
    method: options.WhichMethod = None,
    dataset: options.WhichDataset = None,
    seed: options.WhichSeed = None,
    shots: options.WhichShots = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="A .csv, .xlsx or .jsonl file. Default: standard output.")
    ] = None,
    format: Annotated[str | None, Option("--format", metavar="NAME", help="csv, xlsx or jsonl.")] = None,
    dry_run: options.DryRun = False,
    *,
    given: options.Given,
) -> None:
    """Label each row of a file, with a confidence and the concepts that support the label."""
    from cbmbench.data.records import Source
    from cbmbench.inference.predict import FORMATS, Labeller, Survey, output_for, source_for
    from cbmbench.inference.saved_model import load_model

    format = format or (out and out.suffix.lower().removeprefix(".")) or "csv"
    check_format(format, (*FORMATS, "json") if dry_run else FORMATS)
    if (format == "xlsx") != bool(out and out.suffix.lower() == ".xlsx") and not dry_run:
        raise InputError("A workbook needs --out with a name that ends in .xlsx, and no other --format.")
    if review_share is not None and not 0 < review_share <= 1:
        raise InputError("--review-share takes a share above 0 and up to 1, such as 0.1 for a tenth.")
    if file and text:
        raise InputError("Give a FILE or --text, and not both.")
    loaded = load_model(model, method, dataset=dataset, seed=seed, shots=shots, **given)
    if file and str(file) != "-":
        source = source_for(loaded, file)
    else:
        source = Source(Path("the input"), ["text"], texts=tuple(text or _piped_lines(loaded.settings.encoding)))
    output = output_for(out, source, loaded) if out else None
    if dry_run:
        from cbmbench.inference.dry_run import forecast_labelling
        from cbmbench.tables.forecasts import labelling_report

        typer.echo(labelling_report(loaded.info.method, Survey.of(source), *forecast_labelling(loaded, source), format))
        return
    labeller = Labeller(loaded, source, review_share)
    if output:
        labeller.write_file(output, format)
        part = f", {labeller.labelled:,} of them with a label," if labeller.stop else ""
        typer.echo(f"Wrote {labeller.survey.rows:,} rows{part} to {output.path}")
        if labeller.unsure:
            typer.echo(f"{labeller.unsure:,} of them are marked unsure. Have a person look at those.")
    else:
        labeller.write(sys.stdout, format)
    if labeller.stop:
        raise labeller.stop


def _piped_lines(encoding: str | None) -> list[str]:
    try:
        piped = "" if sys.stdin.isatty() else sys.stdin.buffer.read().decode(encoding or "utf-8-sig")
    except (UnicodeError, LookupError):
        raise InputError(f"The input is not in {encoding or 'UTF-8'}. Name its encoding with --encoding.") from None
    return [line.removesuffix("\r") for line in piped.removesuffix("\n").split("\n")]


def export(
    model: options.Model,
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write.")],
    *,
    given: options.Given,
) -> None:
    """Write a model that runs with only onnxruntime, tokenizers and numpy."""
    from cbmbench.inference.export import export_model
    from cbmbench.inference.saved_model import load_model

    export_model(load_model(model, **given), out)
    typer.echo(f'Wrote {out}. Try it with: python {shlex.quote(str(out / "classify.py"))} "A text."')


def explain(
    model: options.Model,
    text: Annotated[str, Argument(metavar="TEXT")],
    method: options.WhichMethod = None,
    dataset: options.WhichDataset = None,
    seed: options.WhichSeed = None,
    shots: options.WhichShots = None,
    set_concept: Annotated[
        list[str] | None, Option(metavar="NAME=present|absent", help="Overrule a concept. Repeat for more.")
    ] = None,
    versus: Annotated[str | None, Option(metavar="TEXT", help="Show which concepts differ in this text.")] = None,
    flip: Annotated[bool, Option("--flip", help="Find a similar text that gets another label.")] = False,
    flip_by: Annotated[str | None, Option(metavar="swaps|llm", help="How to find it. Default: swaps.")] = None,
    format: options.TextOrJson = "markdown",
    llm: Annotated[str | None, Option(metavar=MODEL, help="Rewrites. Default: the model's own.")] = None,
    *,
    given: options.Given,
) -> None:
    """Show why a concept method gives a text its label."""
    from cbmbench.api.method import read_concepts
    from cbmbench.inference.explain import Explanation, concept_column, explain
    from cbmbench.inference.inputs import texts_of
    from cbmbench.inference.perturb import Flipper
    from cbmbench.inference.saved_model import load_model
    from cbmbench.tables.explanations import explanation_text

    check_format(format, ("markdown", "json"))
    flip_by = flip_by or ("swaps" if flip else None)
    if flip_by not in (None, "swaps", "llm"):
        raise unknown_name("--flip-by", flip_by, ("swaps", "llm"))
    if sum(map(bool, (flip_by, versus is not None, set_concept))) > 1:
        raise InputError("--flip, --versus and --set-concept each ask another question. Give one at a time.")
    if not text.strip() or (versus is not None and not versus.strip()):
        raise InputError("The text is empty. Give it in quotes.")
    forced = unambiguous(map(_forced, set_concept or ()), "--set-concept")
    loaded = load_model(model, method, dataset=dataset, seed=seed, shots=shots, llm=llm, **given)
    fitted = loaded.concept_method()
    for name in forced:
        concept_column(fitted, name)

    with loaded.session(needs_llm=flip_by == "llm") as context:

        def explained(typed: str, forced: dict[str, bool] | None = None) -> Explanation:
            reading = read_concepts(fitted, texts_of([typed]), context)
            return explain(fitted, loaded.classes, loaded.info.checks, typed.strip(), reading, forced)

        first = explained(text, forced)
        if flip_by:
            flipper = Flipper(fitted, loaded.classes, first, context)
            versus = flipper.by_swaps() if flip_by == "swaps" else flipper.by_rewriting()
        other = None if versus is None else explained(versus)
        unforced = explained(text) if forced else None
    if format == "json":
        typer.echo(as_json(asdict(first) | ({"versus": asdict(other)} if other else {})))
    else:
        typer.echo(explanation_text(first, other, unforced))
    if flip_by and other is None:
        way = "llm" if flip_by == "swaps" else "swaps"
        raise CbmbenchError(f"No similar text with another label was found. Try --flip-by {way}, or --versus TEXT.")


def concepts(
    model: options.Model,
    method: options.WhichMethod = None,
    dataset: options.WhichDataset = None,
    seed: options.WhichSeed = None,
    shots: options.WhichShots = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="A .xlsx, .csv or .json file to edit, for --concepts.")
    ] = None,
    pairs: Annotated[int, Option(metavar="N", min=0, help="Texts a concept on the workbook's second sheet.")] = 6,
    texts: Annotated[Path | None, Option(metavar="FILE", help="Show these texts. Default: the model's own.")] = None,
    format: Annotated[str, Option("--format", metavar="NAME", help="markdown, csv or json.")] = "markdown",
    *,
    given: options.Given,
) -> None:
    """List a model's concepts, or export them to be edited and checked."""
    from cbmbench.data.readers import read_records
    from cbmbench.inference.concept_review import EXPORT_SUFFIXES, ConceptReview
    from cbmbench.inference.predict import Survey, source_for
    from cbmbench.inference.saved_model import load_model

    check_format(format, ("markdown", "csv", "json"))
    if out and out.suffix.lower() not in EXPORT_SUFFIXES:
        raise InputError(f"--out {out} must end in .xlsx, .csv or .json.")
    loaded, shown = load_model(model, method, dataset=dataset, seed=seed, shots=shots, **given), None
    output = OutputFile(out, loaded.settings.overwrite, loaded.settings.cache_dir) if out else None
    if texts:
        Survey.of(source := source_for(loaded, texts))
        shown = [record.text for record in read_records(source) if record.text]
    review = ConceptReview(loaded, shown)
    if output:
        review.export(output, pairs)
    typer.echo(f"Wrote {len(review.concepts)} concepts to {output.path}" if output else review.text(format))


def _forced(option: str) -> tuple[str, bool]:
    name, _, state = option.rpartition("=")
    if not name or state.strip().lower() not in STATES:
        raise InputError(f"--set-concept takes NAME=present or NAME=absent, not '{option}'.")
    return name, STATES[state.strip().lower()]
