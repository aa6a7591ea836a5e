"""Finds the fields of a document that lie beyond a token's reach."""

from graphql import (
    DocumentNode,
    FieldNode,
    FragmentDefinitionNode,
    FragmentSpreadNode,
    InlineFragmentNode,
    OperationDefinitionNode,
    SelectionSetNode,
)

from muster.resolvers.reach import VIEWS


def closed_fields(tree: DocumentNode, kind_of_token: str) -> frozenset[int]:
    """The `id`s of their nodes. In a fragment, a field that is closed anywhere is closed everywhere."""
    fragments = {
        each.name.value: each for each in tree.definitions if isinstance(each, FragmentDefinitionNode)
    }
    to_visit: list[tuple[SelectionSetNode, str]] = [
        (each.selection_set, f"{kind_of_token}.{each.operation.value}")
        for each in tree.definitions
        if isinstance(each, OperationDefinitionNode)
    ]
    visited: set[tuple[int, str]] = set()
    closed: set[int] = set()
    while to_visit:
        selections, view = to_visit.pop()
        if (id(selections), view) in visited:
            continue
        visited.add((id(selections), view))
        for node in selections.selections:
            match node:
                case FragmentSpreadNode():
                    to_visit.append((fragments[node.name.value].selection_set, view))
                case InlineFragmentNode():
                    to_visit.append((node.selection_set, view))
                case FieldNode() if node.name.value.startswith("__"):
                    pass  # The schema is no secret.
                case FieldNode() if node.name.value not in VIEWS[view]:
                    closed.add(id(node))
                case FieldNode() if node.selection_set:
                    to_visit.append((node.selection_set, VIEWS[view][node.name.value]))
    return frozenset(closed)
