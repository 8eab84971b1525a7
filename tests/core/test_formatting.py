import math

import numpy as np
import pytest

from gradloom.core.base.formatting import number_text


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ((1234.5678,), "1.23e+03"),
        ((123456789,), "123456789"),
        ((-0.0,), "0"),
        ((np.float32(-0.0), 4, ","), "0"),
        ((0.000012345, 2, ","), "1.2e-05"),
        ((999.7, 3, ","), "1,000"),
        ((-1234567.8, 4, ","), "-1,234,568"),
        ((1234567.8, 6, ""), "1234568"),
        ((2e15, 4, ","), "2e+15"),
        ((math.nan, 4, ","), "nan"),
    ],
)
def test_number_text(arguments, text):
    assert number_text(*arguments) == text
