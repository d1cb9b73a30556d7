import numpy as np
import pytest
from synthetic_tables import FEATURES, QUICK, make_synthetic_outcome, make_synthetic_table

import radloom


@pytest.mark.filterwarnings("ignore::radloom.RadloomWarning")
def test_a_cohort_with_no_event_by_the_models_horizon_is_judged_at_its_own():
    table, plan = make_synthetic_table(60), QUICK["validation"] | {"permutations": 0}
    table = table.assign(**make_synthetic_outcome("survival", table[FEATURES[0]], np.random.default_rng(0)))
    model = radloom.model(table, "outcome", time="days", grid={"keep": 2}, validation=plan, jobs=1).model
    table[FEATURES] *= 1.001
    later = table.assign(days=table["days"] + 2 * table["days"].max())
    evaluation = radloom.evaluate(model, later)
    assert evaluation.summary["estimate"] == pytest.approx(radloom.evaluate(model, table).summary["estimate"])
    assert any("median time to an event" in warning for warning in evaluation.cautions)
    third = later.query("outcome == 1")["days"].nsmallest(3).max()
    with pytest.raises(radloom.RadloomError, match=f"Give a horizon from {third:g} to"):
        radloom.evaluate(model, later, horizons=[1])
