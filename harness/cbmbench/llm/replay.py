"""Stands in for every model when only cached answers may be used."""

from collections.abc import Sequence, Sized

from cbmbench.errors import CbmbenchError
from cbmbench.llm.till import Order, Pair, Till


class ReplayBuyer:
    def buy(self, orders: Sequence[Order], till: Till) -> None:
        raise _miss(orders, till)

    def score(self, pairs: Sequence[Pair], till: Till) -> None:
        raise _miss(pairs, till)


def _miss(missing: Sized, till: Till) -> CbmbenchError:
    if any(receipt.charges for receipt in till.meter.phases.values()):
        cause = (
            "Earlier steps were found, so the likely cause is another --test-size, --concept-sample or "
            "parameter, an export of an unfinished run, or an adaptive method that took another path on "
            "this processor."
        )
    else:
        cause = (
            "Nothing of this cell was found, so the likely cause is another seed, --shots, data copy, "
            "parameter or cbmbench version, or an export that was not imported."
        )
    return CbmbenchError(
        f"--replay: the cache lacks {len(missing)} answers of {till.identity.name} in the step "
        f"'{till.step}'. {cause} Match the original command, or leave out --replay to buy them."
    )
