UPDATE laundry.van_runs SET express = true WHERE id = $1;
