"""Tables made from stored results and forecasts."""
