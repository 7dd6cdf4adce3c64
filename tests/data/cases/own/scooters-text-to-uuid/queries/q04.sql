SELECT rider, count(DISTINCT device_id) AS devices FROM rides GROUP BY rider;
