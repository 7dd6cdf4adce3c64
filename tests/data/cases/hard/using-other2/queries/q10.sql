SELECT weight FROM w WHERE unit='kg';
