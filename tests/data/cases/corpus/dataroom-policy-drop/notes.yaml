also_found:
  generated_column:vault.documents.shareable:
    effect: breaks
    because: It is dropped along with the column.
  policy:vault.documents.clearance:
    effect: changes
    because: It is dropped along with the column.
