SELECT orchard.describe(1, 'name');
