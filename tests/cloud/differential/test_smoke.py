"""A few cases of the differential test. They leave the cloud on the product's profile."""

import pytest
from tests.cloud.differential import compare, sides
from tests.cloud.differential.cases import draw

SEEDS = {4: "reschedule-across-segments", 54: "port-edited-then-moved", 45: "service-killed"}


@pytest.fixture(scope="module")
def results():
    cases = {seed: draw(seed) for seed in SEEDS}
    stock = dict(sides.on_stock(cases))
    return stock, dict(sides.on_ours(cases, stock))


@pytest.mark.parametrize("seed", SEEDS, ids=SEEDS.values())
def test_we_serve_as_stock_nova_does(results, seed):
    stock, ours = (side[seed] for side in results)
    assert compare.differences(stock, ours) == []
    assert compare.served(stock), "stock Nova does not serve this case, so it shows little"
