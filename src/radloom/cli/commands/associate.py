"""The command that tests features against other variables."""

from pathlib import Path
from typing import Annotated, Any

import typer

from radloom.cli.console import (
    Jobs,
    OutputDirectory,
    Scheduler,
    Seed,
    activate_run_context,
)
from radloom.cli.options import Overwrite

app = typer.Typer()


def _make_repeatable_option(flag: str, metavar: str, description: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=f"{description} May be repeated.")


@app.command()
def associate(
    table: Annotated[Path, typer.Argument(metavar="TABLE", help="A table of features. An id may repeat.")],
    output: OutputDirectory,
    other: Annotated[
        Path | None,
        typer.Argument(metavar="[VARIABLES]", help="Genes or other variables, as columns or rows."),
    ] = None,
    id_column: Annotated[
        str | None, typer.Option("--id", metavar="COL", help="The patient id column.")
    ] = None,
    features: Annotated[
        list[str] | None, _make_repeatable_option("--features", "PATTERN", "Use only matching features.")
    ] = None,
    variables: Annotated[
        list[str] | None, _make_repeatable_option("--variables", "PATTERN", "Use only matching variables.")
    ] = None,
    ignore: Annotated[
        list[str] | None, _make_repeatable_option("--ignore", "PATTERN", "Exclude matching columns.")
    ] = None,
    categorical: Annotated[
        list[str] | None,
        _make_repeatable_option("--categorical", "PATTERN", "Treat matching numeric columns as categorical."),
    ] = None,
    covariates: Annotated[
        list[str] | None, _make_repeatable_option("--covariate", "COL", "Adjust for this column.")
    ] = None,
    covariate_table: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A third table, which holds covariates.")
    ] = None,
    correction: Annotated[
        str | None, typer.Option(metavar="NAME", help="bh (the default), storey or westfall-young.")
    ] = None,
    level: Annotated[
        float | None, typer.Option(help="Significance level (FDR or FWER). [default: 0.05]")
    ] = None,
    permutations: Annotated[int | None, typer.Option(help="For westfall-young. [default: 999]")] = None,
    min_prevalence: Annotated[
        float | None, typer.Option(help="Minimum proportion of patients without a variable's modal value.")
    ] = None,
    min_variance: Annotated[
        float | None, typer.Option(help="Minimum variance of a numeric variable.")
    ] = None,
    most_variable: Annotated[
        int | None, typer.Option(metavar="N", help="Keep the N numeric variables of highest variance.")
    ] = None,
    most_rows: Annotated[
        int | None, typer.Option(metavar="N", help="List the N most significant pairs. [default: 100000]")
    ] = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Test every feature against every gene or other variable."""
    from radloom.services import associations

    options = {
        "id": id_column,
        "features": features,
        "variables": variables,
        "ignore": ignore,
        "categorical": categorical,
        "covariates": covariates,
        "correction": correction,
        "level": level,
        "permutations": permutations,
        "min_prevalence": min_prevalence,
        "min_variance": min_variance,
        "most_variable": most_variable,
        "most_rows": most_rows,
        "seed": seed,
    }
    explicit_options: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    with activate_run_context(jobs):
        result = associations.associate(
            table,
            other,
            output,
            covariate_table=covariate_table,
            overwrite=overwrite,
            **explicit_options,
        )
    print(result.sentence)
    print(output / "report.html")
