UPDATE ev SET at=at+interval '1 day' WHERE id=3;
