out_of_reach:
- function:dojo.monthly_fee
also_found:
  policy:dojo.students.juniors_only:
    effect: changes
    because: It has to be dropped before the type can change.
