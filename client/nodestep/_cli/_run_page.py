"""The page that `nodestep run --html` writes."""

from __future__ import annotations

from nodestep._measure.page import add_profile
from nodestep._measure.profile import Profile
from nodestep._reports.page import render_page
from nodestep._reports.page.values import add_histograms
from nodestep._reports.page.view import model_view
from nodestep._rpc.events import report_progress
from nodestep._session import Session


def run_page(
    title: str, session: Session, inputs: str, outputs: list[list[str]], profile: Profile | str
) -> str:
    """Reads every tensor. A text in the place of the profile says why there is none."""
    view = model_view(title, session.model)
    view.add_target(session.target.name, session.target.facts, session.remote.options.elf)
    view.setup["inputs"] = inputs
    view.listings = [[" ".join(heading.split()), *lines] for heading, *lines in outputs]
    if isinstance(profile, str):
        view.notes.append(f"The nodes were not timed: {profile}")
    else:
        add_profile(view, profile)
    for node, arrays in session.trace():
        add_histograms(view, node, arrays)
        report_progress("reading tensors", node.index + 1, len(session.nodes))
    return render_page("run", [view])
