SELECT note FROM quarry.permits;
