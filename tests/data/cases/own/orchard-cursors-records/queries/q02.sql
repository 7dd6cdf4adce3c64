SELECT orchard.describe(id, 'weight') FROM orchard.forecasts;
