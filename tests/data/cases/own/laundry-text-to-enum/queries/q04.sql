SELECT l.id, n.note FROM wash.loads l LEFT JOIN wash.stage_notes n ON n.stage = l.stage;
