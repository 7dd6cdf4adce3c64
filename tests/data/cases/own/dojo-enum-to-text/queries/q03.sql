SELECT name, dojo.monthly_fee(belt) AS fee FROM dojo.students;
