"""Shows a profile on an HTML page."""

from __future__ import annotations

from nodestep._measure.profile import Profile
from nodestep._reports.page.timing import add_costs, add_groups, time_chart
from nodestep._reports.page.view import View, counts
from nodestep._timing import cost_title


def add_profile(view: View, profile: Profile) -> None:
    clock = profile.whole.clock
    times = add_costs(view, profile.costs, profile.whole.median, cost_title(clock))
    add_groups(view, profile.model, profile.groups)
    method = f"{profile.describe_totals()} {profile.describe_method()}"
    view.charts.insert(0, time_chart([times], clock, method))
    view.columns += [counts(name, values) for name, values in profile.counts.items()]
    view.facts["clock"] = str(clock)
