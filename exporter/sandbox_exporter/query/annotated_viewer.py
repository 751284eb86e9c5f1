"""The page's data, with what a harness has said of a run that the fleet still holds."""

from msgspec.structs import replace

from sandbox_exporter.model.overview import Detail
from sandbox_exporter.query.overview import Viewer


class AnnotatedViewer(Viewer):
    async def detail(self, uid: str) -> Detail | None:
        sandbox = self._node.fleet.get(uid)
        detail = await super().detail(uid)
        if detail is None or sandbox is None or sandbox.identity is None:
            return detail
        (record,) = await self._node.store.annotated([detail.record])
        return replace(detail, record=record)
