fix_skipped:
- given:
    consumers:
    - query:order_history
    why: In main, queries/order_history.sql is missing.
  says: 'query:order_history: In main, queries/order_history.sql is missing.'
- given:
    consumers: []
    why: The branch main has these edits already.
  says: 'dbt.patch: The branch main has these edits already.'
fix_not_opened_after_drift:
- says: The evidence has drifted, so no pull request is opened.
fix_awaits_receipt:
- says: No receipt shows the migration deployed yet.
fix_awaits_receipt_after_drift:
- says: The evidence has drifted, and no receipt shows the migration deployed.
fix_awaits_matching_receipt:
- says: The receipt shows a deployment that differs from what was proven.
fix_merging_is_off:
- says: The policy lets no fix merge by itself.
fix_risk_too_high:
- given:
    level: high
  says: The change's risk is high, above the policy's merge_up_to.
fix_has_objections:
- says: The packet has objections that no owner has resolved.
fix_only_adds_files:
- says: The fix only adds a file, which someone has to put to use.
fix_adds_dbt_model:
- says: The pull request adds a model to the dbt project.
fix_not_run:
- given:
    consumer: query:order_history
  says: The fix of query:order_history was not shown equal by running it on rows.
fix_of_unknown_use:
- given:
    consumer: query:order_history
  says: query:order_history uses the column in a way that was not determined.
fix_of_risky_use:
- given:
    consumer: dbt:revenue
    use: joined
  says: dbt:revenue uses the column as a join key.
- given:
    consumer: dbt:revenue
    use: grouped
  says: dbt:revenue groups by the column.
- given:
    consumer: dbt:revenue
    use: aggregated
  says: dbt:revenue aggregates the column.
- given:
    consumer: query:place_order
    use: written
  says: query:place_order writes the column.
fix_may_write:
- given:
    consumer: query:place_order
  says: query:place_order may write or lock rows.
fix_needs_full_refresh:
- given:
    consumer: dbt:revenue
  says: dbt:revenue needs a full refresh.
repository_file_differs:
- given:
    branch: main
    path: queries/order_history.sql
  says: In main, queries/order_history.sql is not the file that was proven.
repository_file_missing:
- given:
    branch: main
    path: queries/order_history.sql
  says: In main, queries/order_history.sql is missing.
repository_path_not_in_folder:
- given:
    branch: main
    path: queries/order_history.sql
  says: In main, queries/order_history.sql is under a file, link or submodule.
repository_has_edits:
- given:
    branch: main
  says: The branch main has these edits already.
repository_branch_taken:
- given:
    branch: rehearsal/orders-total-f045fcd5/0c1d2e3f4a5b/migration
  says: The branch rehearsal/orders-total-f045fcd5/0c1d2e3f4a5b/migration exists with other commits. Delete
    it.
merge_of_draft:
- says: The pull request has been made a draft.
merge_retargeted:
- given:
    branch: main
  says: The pull request no longer goes to main.
merge_of_other_commits:
- says: The pull request's branch no longer contains just the commit that was proven.
merge_declined:
- given:
    product: GitHub
    answer: At least 1 approving review is required
  says: 'GitHub would not merge the pull request: At least 1 approving review is required.'
