"""The columns of a table of experiments that are neither settings nor responses."""

import re
from collections.abc import Sequence

from netwright.data.parsing.names import as_words

# What a plan writes beside its settings, and users may then append to their runs.
REASON, CANDIDATE = "why", "candidate"
PREDICTION_ENDINGS = ("_predicted", "_low", "_high")

_RUN_NUMBER = re.compile(
    r"(.* )?id|#|no|nr|number|index|row|order"
    r"|(run|std|standard|trial|test|sample|experiment|exp|expt)( ?(no|nr|number|#|order))?"
)


def plan_columns(present: Sequence[str]) -> list[str]:
    """Those of the names that a plan has written."""
    predicted = PREDICTION_ENDINGS[0]
    stems = [name.removesuffix(predicted) for name in present if name.endswith(predicted)]
    own = {stem + end for stem in stems for end in PREDICTION_ENDINGS}
    if REASON in present:
        own |= {REASON, CANDIDATE}
    return [name for name in present if name in own]


def may_number_runs(name: str) -> bool:
    return _RUN_NUMBER.fullmatch(as_words(name).strip()) is not None
