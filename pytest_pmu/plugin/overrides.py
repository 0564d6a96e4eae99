"""The options that are switched off wherever we start pytest again with the user's own arguments."""

from collections.abc import Mapping

import pytest

# Such a run must get to its end whatever fails, ask nothing, trace nothing and write no report.
_UNATTENDED: dict[str, object] = {
    **dict.fromkeys(("xmlpath", "pastebin", "report_log"), None),
    **dict.fromkeys(("stepwise", "stepwise_skip", "stepwise_reset", "usepdb", "trace", "looponfail"), False),
    "maxfail": 0,
    "cov_source": [],
    "no_cov": True,
}


def override_options(config: pytest.Config, further: Mapping[str, object]) -> None:
    """An option that no loaded plugin has declared is passed over."""
    options = vars(config.option)
    options.update({name: value for name, value in {**_UNATTENDED, **further}.items() if name in options})
