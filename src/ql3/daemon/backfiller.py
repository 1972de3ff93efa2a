"""Keeps the Backfills supplied with Runs. The daemon imports this only once there is one."""

from collections.abc import Iterator

from ql3.daemon import faults
from ql3.deployment.folder import Deployment
from ql3.model.errors import Ql3Error
from ql3.model.fields import PAGE
from ql3.model.runs.backfills import Backfill
from ql3.model.tasks.definitions import Schemas
from ql3.store import backfill_steps, backfills, definitions
from ql3.store.database import Database

_MOST_IN_A_STEP = 32


class Backfiller:
    """The Backfills' part in one step of the dispatcher."""

    def __init__(self, db: Database, deployment: Deployment, schemas: Schemas) -> None:
        self._db = db
        self._deployment = deployment
        self._schemas = schemas
        self.moved = False
        """Whether a Backfill moved on."""
        self.held_up = False
        """Whether one was left alone, because another writer holds its Task."""

    def has_work(self) -> bool:
        """Tell, without locks, whether a Backfill can move on."""
        return any(
            backfill_steps.obstacle(self._db, self._schemas, backfill) is None
            for backfill in self._candidates()
        )

    def may_have_more(self) -> bool:
        """Tell whether this step moved a Backfill on, and another may do so before a Run ends."""
        return self.moved and bool(backfills.with_room(self._db, after=0))

    def advance(self, now_ms: int) -> None:
        """Move Backfills on, in the caller's transaction."""
        steps = 0
        for backfill in self._candidates():
            steps += self._advance_one(backfill, now_ms)
            if steps == _MOST_IN_A_STEP:
                return

    def advance_singly(self) -> Ql3Error | None:
        """Give each Backfill a transaction of its own, and return why one could not move on."""
        self.moved = False
        stuck = None
        for backfill in self._candidates():
            moved = self.moved
            try:
                with self._db.transaction():
                    self._advance_one(backfill, self._db.now_ms())
            except Exception as error:
                self.moved = moved
                faults.raise_if_general(error, self._deployment)
                stuck = Ql3Error(
                    "Backfill {backfill} cannot go on: {cause}",
                    backfill=backfill.backfill_id,
                    cause=faults.summary(error),
                )
        return stuck

    def _advance_one(self, backfill: Backfill, now_ms: int) -> bool:
        # The transaction may hold other heads, so waiting for this one would break the lock order.
        if not definitions.lock_free_tasks(self._db, {backfill.task_key}):
            self.held_up = True
            return False
        moved = backfill_steps.advance(self._db, self._schemas, backfill, now_ms)
        self.moved |= moved
        return moved

    def _candidates(self) -> Iterator[Backfill]:
        after = 0
        while True:
            page = backfills.with_room(self._db, after)
            yield from page
            if len(page) < PAGE:
                return
            after = page[-1].backfill_id
