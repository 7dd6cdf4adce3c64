UPDATE coop.notice_board SET body = $2 WHERE id = $1;
