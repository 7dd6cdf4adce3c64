SELECT orchard.twice(yield_kg) FROM orchard.forecasts;
