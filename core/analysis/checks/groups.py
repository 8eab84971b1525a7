"""Checks that each loss and layer is in one optimizer group, and that each group can learn."""

from collections.abc import Iterable, Iterator, Mapping

from gradloom.core.analysis.context import AnalysisContext
from gradloom.core.analysis.findings import Finding, Severity
from gradloom.core.analysis.fixes import Configure, Fix, Reroute, replacement
from gradloom.core.analysis.membership import Membership
from gradloom.core.base.errors import listed
from gradloom.core.graph.keys import LeafKey


def group_faults(context: AnalysisContext) -> list[Finding]:
    """Those of the first kind that has any, since mending one kind changes the next."""
    graph, lowered = context.graph, context.lowered
    named = {group for claims in lowered.group_claims.values() for group in claims}
    losses = graph.losses()
    has_groups = graph.groups() or (len(named) > 1 and len(losses) > 1)
    if not has_groups or any((loss.id,) not in lowered.results for loss in losses):
        return []
    members = Membership(context)
    for check in _ungrouped_losses, _contested_layers, _ungrouped_layers, _unreached_layers:
        if findings := list(check(context, members)):
            return findings
    return list(_idle_losses(context, members))


def _ungrouped_losses(context: AnalysisContext, members: Membership) -> Iterator[Finding]:
    lossless = set(map(context.lowered.group_of, members.weights)) - set(members.groups)
    # Newest first, since a generator's loss is usually drawn last.
    for loss in reversed(members.losses_of("")):
        group = members.likely_group_of_loss(loss, lossless) or next(iter(members.groups), "")
        lossless.discard(group)
        message = (
            f"{loss.type} '{loss.name}' is in no optimizer group, so it would train nothing. "
            "Set its group to that of the layers that it should train."
        )
        yield Finding("no-group", "error", [loss.name], message, _move(context, {loss.id: group}))


def _contested_layers(context: AnalysisContext, members: Membership) -> Iterator[Finding]:
    contested: dict[tuple[tuple[str, int], ...], list[LeafKey]] = {}
    for key in members.weights:
        if len(claims := context.lowered.group_claims.get(key, {})) > 1:
            contested.setdefault(tuple(claims.items()), []).append(key)
    for namers, keys in contested.items():
        groups = [group for group, _ in namers]
        names = [_name(context, members, keys[0], node_id) for _, node_id in namers]
        group = members.likely_group(keys[0], groups) or groups[0]
        message = (
            f"{listed(names)} share their weights, but put them in different optimizer groups: "
            f"{listed(groups)}. A weight has one optimizer. Another group's loss can pass through "
            "it all the same."
        )
        fix = _move(context, members.placing(dict.fromkeys(keys, group)))
        yield Finding("two-groups", "error", names, message, fix)


def _ungrouped_layers(context: AnalysisContext, members: Membership) -> Iterator[Finding]:
    strays: dict[tuple[str, str], list[LeafKey]] = {}
    for key in members.reached_by(members.losses):
        if (named := context.lowered.group_of(key)) not in members.groups:
            strays.setdefault((named, members.likely_group(key)), []).append(key)
    for (named, group), keys in strays.items():
        owners = _owners(context, keys)
        where = (
            f"the optimizer group '{named}', which has no loss" if named else "no optimizer group"
        )
        message = (
            f"{listed(owners, most=3)} {'is' if len(owners) == 1 else 'are'} in {where}, and so "
            f"would never learn. The losses' groups are {listed(members.groups)}."
        )
        fix = _move(context, members.placing(dict.fromkeys(keys, group)))
        yield Finding("no-group", "error", owners, message, fix)


def _unreached_layers(context: AnalysisContext, members: Membership) -> Iterator[Finding]:
    named = set(map(context.lowered.group_of, context.lowered.group_claims))
    for group in members.groups:
        if group not in named:  # one whose layers are all frozen is meant to rest
            yield _empty_group(context, members, group)
        own, flow = members.weights_of(group), members.flows[group]
        missed = [key for key in own if members.weights[key] not in flow.reached]
        is_whole = len(missed) == len(own)
        # A weight that no loss at all reaches has a finding already.
        missed = [key for key in missed if is_whole or members.likely_group(key)]
        if not missed:
            continue
        owners, losses = _owners(context, missed), [loss.name for loss in members.losses_of(group)]
        cause, fix = "no wire leads from there to it", _rewiring(context, members, group, missed)
        nodes = [*owners, *losses]
        if cut := flow.cut(members.weights[missed[-1]]):
            site = context.site(cut[0])
            nodes = list(dict.fromkeys([site.name, *nodes]))
            cause = f"on the way, '{site.name}' {cut[1]}"
            if site.node.type == "Detach":
                source = site.graph.parents(site.node.id)[0]
                fix = replacement(site.graph, site.node.id, source, f"Remove '{site.name}'")
        moves = {key: other for key in missed if (other := members.likely_group(key))}
        message = (
            f"The loss of the group '{group}', {listed(losses, most=3)}, cannot train its "
            f"{listed(owners, most=3)}: {cause}."
        )
        fix = fix or _move(context, members.placing(moves))
        severity: Severity = "error" if is_whole else "warning"
        yield Finding("group-unreached", severity, nodes, message, fix)


def _empty_group(context: AnalysisContext, members: Membership, group: str) -> Finding:
    losses = members.losses_of(group)
    moves = {key: group for key in members.weights if members.likely_group(key) == group}
    settings = members.placing(moves) or {n.id: members.likely_group_of_loss(n) for n in losses}
    names = [loss.name for loss in losses]
    message = (
        f"No layer is in the optimizer group '{group}', so {listed(names, most=3)} has nothing to "
        "train. Give its layers that group too."
    )
    return Finding("group-unreached", "error", names, message, _move(context, settings))


def _idle_losses(context: AnalysisContext, members: Membership) -> Iterator[Finding]:
    for loss in members.losses:
        own, reached = members.weights_of(loss.group), members.reached_by([loss])
        if own and reached and set(own).isdisjoint(reached):
            message = (
                f"{loss.type} '{loss.name}' depends on no weight of its group, '{loss.group}', so "
                "it trains nothing."
            )
            fix = _move(context, {loss.id: members.likely_group_of_loss(loss)})
            yield Finding("group-unreached", "warning", [loss.name], message, fix)


def _rewiring(
    context: AnalysisContext, members: Membership, group: str, missed: list[LeafKey]
) -> Fix | None:
    """The fix for a loss that reads the wrong Call of a shared block, such as the real rows'."""
    graph = context.graph
    after = graph.descendants(path[0] for key in missed for path in members.uses[key])
    for loss in members.losses_of(group):
        read = graph.nodes[graph.parents(loss.id)[0]]
        if read.settings.get("share_weights") and read.id not in after:
            for call in graph.of_type("Call"):
                if call.id in after and call.callees == read.callees:
                    label = f"Wire '{call.name}' to '{loss.name}'"
                    return Fix(label, (Reroute(call.id, ((loss.id, 0),)),))
    return None


def _move(context: AnalysisContext, settings: Mapping[int, str]) -> Fix | None:
    """The fix that gives nodes, by id, these groups."""
    groups = list(dict.fromkeys(settings.values()))
    if not groups or "" in groups:
        return None
    names = listed([context.graph.node(node_id).name for node_id in settings], most=2)
    label = f"Put {names} in {listed(groups) if len(groups) == 1 else 'other groups'}"
    return Fix(label, tuple(Configure(n, {"group": group}) for n, group in settings.items()))


def _owners(context: AnalysisContext, keys: Iterable[LeafKey]) -> list[str]:
    return list(dict.fromkeys(context.lowered.leaves[key].owner for key in keys))


def _name(context: AnalysisContext, members: Membership, key: LeafKey, node_id: int) -> str:
    """That of a node on the way to one of a weight's uses."""
    path = next(path for path in members.uses[key] if node_id in path)
    return context.graph.name_of(path[: path.index(node_id) + 1])
