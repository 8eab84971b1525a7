"""Tables that are series: their order and calendar, their windows, and the naive forecasts."""
