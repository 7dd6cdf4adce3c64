SELECT m.name, d.cents FROM coop.dues d JOIN coop.members m ON m.id = d.member_id;
