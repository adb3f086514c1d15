"""nodestep info"""

from __future__ import annotations

import click

from nodestep._cli import _dumps, _files, _options
from nodestep._open import describe
from nodestep._open_options import OpenOptions
from nodestep_proto.support.help_pages import Subcommand


@click.command("info", cls=Subcommand, example="nodestep info model.tflite --html model.html")
@_options.model_argument
@_options.target_option
@_options.open_options_but_partial
@_files.html_option
@_options.json_option
def command(
    model: str | None, target: str, opening: OpenOptions, html: str | None, as_json: bool
) -> None:
    """Show a model's nodes, weights and memory plan.

    Nothing is run. MODEL may be a dump.
    """
    _options.require_model(model, target)
    dump = _dumps.in_place_of_model(model, "html", "as_json")
    described = dump.model if dump else describe(model, target, **opening.keywords())
    target = _dumps.origin(dump) if dump else target

    from nodestep._reports import summary
    from nodestep._reports.table import paragraph

    if html:
        from nodestep._reports.page import render_page
        from nodestep._reports.page.view import info_view

        view = info_view(summary.title(described, target), described)
        if dump:
            _dumps.add_values(view, dump)
        _files.write_text(html, render_page("info", [view]))
    if as_json:
        _options.echo_json(summary.details_as_json(described))
        return
    click.echo(summary.headline(described, target))
    for note in described.notes:
        click.echo(paragraph(f"Note: {note}"))
    for role, tensors in (("Input", described.inputs), ("Output", described.outputs)):
        for index, tensor in enumerate(tensors):
            click.echo(summary.tensor_line(role, index, tensor))
    sections = [summary.node_table(described), summary.attribute_list(described)]
    sections.append(summary.weight_table(described))
    if described.image_bytes:
        sections.append(summary.plan_table(described))
    for section in filter(None, [*sections, summary.problem_list(described)]):
        click.echo("\n" + section)
