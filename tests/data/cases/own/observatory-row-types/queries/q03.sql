SELECT seen[1].mag AS first FROM sky.nights;
