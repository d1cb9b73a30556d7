"""Generate the reference pages from the code.

Usage: python docs/generate.py [--ibsi]

`--ibsi` also recomputes ibsi.md, from the data in RADLOOM_REFERENCE_DATA.
"""

import ast
import inspect
import os
import re
import sys
from enum import Enum, EnumType
from itertools import pairwise
from pathlib import Path
from typing import Literal, get_args, get_origin, get_type_hints

import typer.main

import radloom
from radloom.cli import app
from radloom.features.catalogue import FAMILIES, USER_FAMILY, load_catalogue

DOCS_DIRECTORY = Path(__file__).parent
NOTICE = "<!-- Written by docs/generate.py. Change that, and run it again. -->\n"
DEFAULT_IN_HELP = re.compile(r" *\[default: (.*)\]$")
SECTION_HEADING = re.compile(r"^(\w[\w ]*)\n-{3,}$", re.MULTILINE)
NAMED_SECTIONS = {"Parameters", "Other Parameters", "Attributes"}
"""numpydoc sections whose entries are `name` or `name : type`."""
TYPED_SECTIONS = {"Returns", "Yields", "Raises", "Warns"}
"""numpydoc sections whose entries are `type` or `name : type`."""
MAX_SIGNATURE_WIDTH = 80


def format_table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join(
        "| " + " | ".join(str(cell).replace("|", "\\|") for cell in line) + " |\n" for line in lines
    )


def render_feature_reference():
    page = f"""{NOTICE}# Features

A column's name is the feature's tag, then its aggregation for texture: `cm_contrast_3D_avg`, `szm_sze_3D`.
`radloom features` lists and searches this catalogue. A feature with a code is defined by the IBSI, and is
extracted by default with its family. One without a code in such a family is extracted only when named under
`features`.

In the formulas, x is an intensity, i and j are grey levels, and p is a matrix or histogram divided by its
sum. In run, zone and dependence matrices, j is the length, size, distance or count. "Intensity" as a unit
means the image's own.
"""
    for family in FAMILIES.values():
        if family.prefix != USER_FAMILY:
            rows = [
                (
                    f"`{feature.tag}`",
                    feature.code,
                    feature.name,
                    feature.formula,
                    feature.unit,
                    feature.pyradiomics,
                )
                for feature in load_catalogue().values()
                if feature.family == family.prefix
            ]
            page += f"\n## {family.name}: `{family.prefix}`\n\nA value is NaN if {family.undefined}.\n\n"
            page += format_table(["Tag", "Code", "Name", "Formula", "Unit", "PyRadiomics"], rows)
    return page


def render_command_reference():
    return f"""{NOTICE}# Commands

`radloom COMMAND --help` prints the same. Results go to standard output or to files, and messages to
standard error. [Extraction](extraction.md) explains the exit status.

""" + "\n".join(render_command_sections(typer.main.get_command(app), "radloom"))


def render_command_sections(command, name):
    if hasattr(command, "commands"):
        for subcommand_name, subcommand in sorted(command.commands.items()):
            yield from render_command_sections(subcommand, f"{name} {subcommand_name}")
        return
    parameters = [parameter for parameter in command.params if not parameter.hidden]
    parameters.sort(key=lambda parameter: parameter.param_type_name)
    annotations = get_type_hints(command.callback)
    arguments = [
        format_usage(parameter) for parameter in parameters if parameter.param_type_name == "argument"
    ]
    rows = [
        (
            f"`{format_usage(parameter)}`",
            format_help(parameter, annotations[parameter.name]),
            format_default(parameter),
        )
        for parameter in parameters
    ]
    section = f"## {name}\n\n{inspect.cleandoc(command.help)}\n\n"
    section += f"```sh\n{' '.join([name, *arguments, '[OPTIONS]'])}\n```\n"
    if rows:
        section += "\n" + format_table(["Argument or option", "Meaning", "Default"], rows)
    yield section


def format_usage(parameter):
    metavar = parameter.metavar or parameter.name.upper()
    if parameter.param_type_name == "argument":
        return metavar if parameter.required or metavar.startswith("[") else f"[{metavar}]"
    names = ", ".join([*parameter.opts, *parameter.secondary_opts])
    return names if parameter.is_flag else f"{names} {metavar}"


def list_choices(annotation):
    if get_origin(annotation) is Literal:
        return get_args(annotation)
    if isinstance(annotation, EnumType):
        return list(annotation)
    return [choice for argument in get_args(annotation) for choice in list_choices(argument)]


def format_help(parameter, annotation):
    choices = ", ".join(f"`{unwrap_enum(choice)}`" for choice in list_choices(annotation))
    text = DEFAULT_IN_HELP.sub("", parameter.help or "").replace("*", "\\*")
    return f"{text} One of {choices}.".strip() if choices else text


def format_default(parameter):
    if parameter.required:
        return "required"
    if match := DEFAULT_IN_HELP.search(parameter.help or ""):
        return match[1]
    value = parameter.default
    return "" if value is None or value is False or value in ((), [], "") else f"`{unwrap_enum(value)}`"


def unwrap_enum(value):
    return value.value if isinstance(value, Enum) else value


def render_python_reference():
    page = f"""{NOTICE}# Python

These are the names in `radloom`. Bad input raises `RadloomError`, and warnings are `RadloomWarning`s.
[Extraction](extraction.md) and [Studies](studies.md#from-python) have examples.
"""
    for name in sorted(radloom.__all__, key=lambda name: (name[0].isupper(), name)):
        # Unlike `inspect.signature`, the source does not depend on the versions of Python and the libraries.
        page += render_definition(name, ast.parse(inspect.getsource(getattr(radloom, name))).body[0])
    return page


def render_definition(name, node):
    """Return a function's or class's section. Methods with numpydoc sections get subsections."""
    is_class = isinstance(node, ast.ClassDef)
    outline = format_class_outline(node) if is_class else format_signature(node)
    section = f"\n## `{name}`\n\n```python\n{outline}\n```\n"
    if docstring := ast.get_docstring(node):
        section += f"\n{render_docstring(docstring)}\n"
    if is_class:
        for method in filter(is_public_method, node.body):
            docstring = ast.get_docstring(method) or ""
            if SECTION_HEADING.search(docstring):
                section += f"\n### `{name}.{method.name}`\n\n{render_docstring(docstring)}\n"
    return section


def render_docstring(docstring):
    """Convert a numpydoc docstring to Markdown."""
    summary, *sections = SECTION_HEADING.split(docstring)
    blocks = [summary.strip()]
    for title, raw_body in zip(sections[::2], sections[1::2], strict=True):
        body = raw_body.strip("\n")
        if title in NAMED_SECTIONS | TYPED_SECTIONS:
            body = render_entries(body, is_named=title in NAMED_SECTIONS)
        else:
            body = re.sub(r"^>>> .*(?:\n.+)*", r"```pycon\n\g<0>\n```", body, flags=re.MULTILINE)
        blocks += [f"**{title}**", body]
    return "\n\n".join(filter(None, blocks))


def render_entries(body, is_named):
    """Convert a section's entries to a list. With `is_named`, a header without a colon is a name."""
    items = []
    for entry in re.split(r"\n(?=\S)", body):
        header, _, description = entry.partition("\n")
        names, separator, type_text = header.partition(" : ")
        if separator or is_named:
            item = ", ".join(f"`{name.strip().replace('\\', '')}`" for name in names.split(","))
            if type_text:
                item += f" ({type_text.strip()})"
        else:
            item = header if "`" in header else f"`{header}`"
        if description.strip():
            item += ": " + " ".join(description.split())
        items.append(f"- {item}")
    return "\n".join(items)


def format_signature(node, indent=""):
    prefix = f"{indent}def {node.name}("
    parameters = ast.unparse(node.args).replace("=", " = ")
    suffix = f") -> {ast.unparse(node.returns)}"
    if len(prefix + parameters + suffix) > MAX_SIGNATURE_WIDTH:
        declarations = re.split(r", (?=\*|\w+:)", parameters)
        parameters = "".join(f"\n{indent}    {declaration}," for declaration in declarations) + f"\n{indent}"
    return prefix + parameters + suffix


def is_public_method(node):
    return isinstance(node, ast.FunctionDef) and not node.name.startswith("_")


def is_public_field(node):
    return isinstance(node, ast.AnnAssign) and not node.target.id.startswith("_")


def format_class_outline(node):
    """Return the class's public fields and methods, each with the first line of its docstring."""
    bases = ", ".join(map(ast.unparse, node.bases))
    lines = [f"class {node.name}({bases})" if bases else f"class {node.name}"]
    for previous, member in pairwise([None, *node.body]):
        if is_public_field(member):
            lines.append(f"    {member.target.id}: {ast.unparse(member.annotation)}")
        elif isinstance(member, ast.Expr) and is_public_field(previous):
            lines.append(f"        # {member.value.value.splitlines()[0]}")
        elif is_public_method(member):
            if any(ast.unparse(decorator).endswith("property") for decorator in member.decorator_list):
                lines.append(f"    {member.name}: {ast.unparse(member.returns)}")
            else:
                lines.append(format_signature(member, "    "))
            if docstring := ast.get_docstring(member):
                lines.append(f"        # {docstring.splitlines()[0]}")
    return "\n".join(lines)


def format_agreement(rows):
    return f"{sum(row['agrees'] for row in rows)} of {len(rows)}"


def render_ibsi_conformance(data_directory):
    sys.path.insert(0, str(DOCS_DIRECTORY.parent / "tests"))
    import ibsi

    ibsi1_results = [ibsi.compare_features(data_directory, dataset) for dataset in ibsi.PRESETS]
    family_rows = [
        [
            family.name,
            *(
                format_agreement([row for row in rows if row["tag"].startswith(f"{prefix}_")])
                for rows in ibsi1_results
            ),
        ]
        for prefix, family in list(FAMILIES.items())[:11]
    ]
    map_tests = ibsi.read_rows(data_directory / "ibsi2/phase1_tests.csv")
    map_errors = [(test, ibsi.compute_response_map_error(data_directory, test)) for test in map_tests]
    filter_tests = ibsi.read_rows(data_directory / "ibsi2/phase2_tests.csv")
    filter_results = [(test, ibsi.compare_filtered_features(data_directory, test)) for test in filter_tests]
    mirrored_rows = [
        row
        for test in filter_tests
        if test["filter"] == "simoncelli"
        for row in ibsi.compare_filtered_features(data_directory, test, "mirror")
    ]
    periodic_rows = [row for test, rows in filter_results if test["filter"] == "simoncelli" for row in rows]
    all_ibsi1_rows = [row for rows in ibsi1_results for row in rows]
    all_filtered_rows = [row for _, rows in filter_results for row in rows]
    map_rows = [
        (test["test_id"], test["filter"], test["phantom"], f"{error:.4%}") for test, error in map_errors
    ]
    value_rows = [(test["test_id"], test["filter"], format_agreement(rows)) for test, rows in filter_results]
    periodic_agreement = format_agreement(periodic_rows)
    mirrored_agreement = format_agreement(mirrored_rows)
    return f"""{NOTICE}# IBSI conformance

Radloom {radloom.__version__} meets {format_agreement(all_ibsi1_rows)} reference values of IBSI 1,
{sum(error <= 0.01 for _, error in map_errors)} of {len(map_errors)} response maps of IBSI 2 phase 1, and
{format_agreement(all_filtered_rows)} values of phase 2. The test suite repeats every comparison.

## IBSI 1: features

A value is met if it lies within the IBSI's tolerance or, where that is zero, has the reference's digits.
Each column is a preset. The five features that have no reference value are not implemented: the volume and
area densities of the oriented box and of the enclosing ellipsoid, and the area under the volume histogram.

{format_table(["Family", *(f"`{preset}`" for preset in ibsi.PRESETS.values())], family_rows)}
## IBSI 2, phase 1: response maps

A map is met if no voxel differs by more than 1% of the reference's range.

{format_table(["Test", "Filter", "Phantom", "Largest difference"], map_rows)}
## IBSI 2, phase 2: features of filtered CT

Simoncelli's filter runs with a periodic border, its default and that of phase 1. It then meets
{periodic_agreement} values. With the mirrored border of the other tests it meets {mirrored_agreement}, so the
references rest on the unpadded Fourier transform.

{format_table(["Test", "Filter", "Values met"], value_rows)}
## Sources

- Zwanenburg A, Vallières M et al., Radiology 2020;295:328, doi:10.1148/radiol.2020191145.
- Whybra P, Zwanenburg A et al., Radiology 2024;310:e231319, doi:10.1148/radiol.231319.
- The CT phantom: Lambin P, Radiomics Digital Phantom, CancerData 2016, doi:10.17195/candat.2016.08.1.
"""


REFERENCES = {
    "features.md": render_feature_reference,
    "commands.md": render_command_reference,
    "python.md": render_python_reference,
}

if __name__ == "__main__":
    pages = {name: render_page() for name, render_page in REFERENCES.items()}
    if "--ibsi" in sys.argv:
        pages["ibsi.md"] = render_ibsi_conformance(Path(os.environ["RADLOOM_REFERENCE_DATA"]))
    for name, page in pages.items():
        (DOCS_DIRECTORY / name).write_text(page, encoding="utf-8", newline="")
