out_of_reach:
- function:psp.receipt_no
