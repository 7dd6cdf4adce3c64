out_of_reach:
- function:orchard.twice
