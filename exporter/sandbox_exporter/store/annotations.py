"""What a harness has said of a run. It is kept apart from the record, so that the record's writer cannot undo it."""

import math
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from sandbox_exporter.errors import UserError
from sandbox_exporter.model import Record

LABEL = "label:"
MOST_LABELS = 64

Edit = Mapping[str, str | None]  # by `outcome`, `task` or `label:KEY`; None clears it
Values = dict[str, tuple[float, str | None]]  # the same, each with the Unix time at which it was given


class Annotations(Struct, frozen=True):
    values: Values = {}
    edits: int = 0  # added to the record's revision

    def edited(self, edit: Edit, now: float) -> "Annotations":
        """An edit wins over what is here, whatever the clocks say."""
        latest = max((at for at, _ in self.values.values()), default=0)
        values = self.values | {key: (max(now, math.nextafter(latest, math.inf)), value) for key, value in edit.items()}
        if sum(key.startswith(LABEL) for key in values) > MOST_LABELS and len(values) > len(self.values):
            raise UserError(f"a run can be given {MOST_LABELS} different labels at most; use fewer keys")
        return Annotations(values, self.edits + 1)

    def merged(self, others: Values) -> "Annotations":
        """With those that were made elsewhere. For each key, the later one wins."""
        later = {key: each for key, each in others.items() if key not in self.values or each[0] > self.values[key][0]}
        return Annotations(self.values | later, self.edits)

    def applied_to(self, record: Record) -> Record:
        given = {key: value for key, (_, value) in self.values.items()}
        labels = record.labels | {key[len(LABEL) :]: value for key, value in given.items() if key.startswith(LABEL)}
        return replace(
            record,
            revision=record.revision + self.edits,
            outcome=given.get("outcome", record.outcome),
            task=given.get("task", record.task),
            labels={key: value for key, value in labels.items() if value is not None},
        )
