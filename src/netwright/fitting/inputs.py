"""The role of each column of the user's table in a fit: input, group identifier or unused."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import Floats, Indices
from netwright.core.models.table import TableSignature
from netwright.data import cautions, labelled, model_inputs
from netwright.data.identifiers import Identifier, coincide, find_identifiers, read_groups_named
from netwright.data.parsing import names
from netwright.data.parsing.columns import NoInputError, describe
from netwright.data.parsing.sources import open_source
from netwright.fitting.arguments import ClassifierArguments, ConvArguments, TableArguments, common
from netwright.fitting.options import read_monotone


@dataclass(frozen=True)
class TableInputs:
    """A table's inputs as numbers. The signature has no classes yet, unless it is a model's."""

    signature: TableSignature
    values: Floats
    notes: Sequence[str]
    groups: Indices | None
    identifier: Identifier | None = None  # The column that names the groups, and is no input.

    @classmethod
    def like(cls, signature: TableSignature, X: Any, groups: Indices | None) -> Self:
        """Read X in the way that an earlier model does."""
        values, name = model_inputs.read_inputs(signature, X), signature.group_column
        if groups is None and name and all(c.name != name for c in signature.schema.columns):
            groups = read_groups_named(X, name)
        return cls(signature, values, cautions.training_notes(signature.schema, values), groups)

    @classmethod
    def learn(
        cls,
        arguments: TableArguments,
        X: Any,
        y: Any,
        *,
        groups: Indices | None,
        exposure: Any,
        finds_groups: bool,
        finds_target_codes: bool,
    ) -> "TableInputs":
        """Decide what the columns mean. `exposure` matters if it is a column's name."""
        given = common(arguments)

        def read(categorical: names.Selection, ignore: names.Selection) -> "TableInputs":
            own = _learn_columns(arguments, X, y, categorical, ignore, finds_target_codes)
            return cls(*own, groups)

        if isinstance(arguments, ConvArguments) or isinstance(X, np.ndarray | list | tuple):
            return read(given.categorical, given.ignore)
        source = open_source(X)
        names.check_names(source.names)
        categorical = categorical_positions(arguments, source.names)
        ignore = names.select(given.ignore, source.names)
        if isinstance(exposure, str):
            ignore += names.select([exposure], source.names)
        # A column with a direction is a quantity, whatever its name says.
        directed = names.select([name for name, _ in read_monotone(given.monotone)], source.names)
        found = find_identifiers(source, ignore + directed, groups) if finds_groups else []
        # One whose labels are too rare to store can be an input only as the user asked for it.
        usable = [each for each in found if each.column or each.position not in categorical]
        matching = [each for each in usable if groups is None or coincide(each.groups, groups)]
        categorical += [each.position for each in found if each.column]
        if not matching:
            return read(categorical, ignore)
        identifier = matching[0]
        try:
            inputs = read(categorical, [*ignore, identifier.position])
        except NoInputError:  # The groups are then just the levels of one factor.
            return read(categorical, ignore)
        signature = replace(inputs.signature, group_column=identifier.name)
        return replace(inputs, signature=signature, groups=identifier.groups, identifier=identifier)


def categorical_positions(arguments: TableArguments, columns: Sequence[str]) -> list[int]:
    return names.select(common(arguments).categorical, columns)


def _learn_columns(
    arguments: TableArguments,
    X: Any,
    y: Any,
    categorical: names.Selection,
    ignore: names.Selection,
    finds_codes: bool,
) -> tuple[TableSignature, Floats, list[str]]:
    given, image_shape = common(arguments), None
    classifies = isinstance(given, ClassifierArguments)
    if isinstance(arguments, ConvArguments):
        from netwright.fitting.recipes import conv_arguments  # It may need Polars.

        X, image_shape = model_inputs.flattened(X, conv_arguments.stated_shape(arguments))
    schema, values, notes = describe(
        X,
        categorical=categorical,
        ignore=ignore,
        missing=given.missing,
        targets=labelled.as_numbers(y, classes=classifies) if finds_codes else (),
    )
    if isinstance(arguments, ConvArguments):
        image_shape, guesses = conv_arguments.settled_shape(image_shape, schema)
        notes += guesses
    cells: NDArray[Any] = np.asarray(y)
    is_vector = classifies or cells.ndim < 2
    signature = TableSignature(
        schema=schema,
        target_names=labelled.target_names(y, 1 if is_vector else cells.shape[1]),
        one_dimensional=is_vector,
        image_shape=image_shape,
    )
    return signature, values, notes
