SELECT nick FROM arcade.everyone() WHERE pts > 50;
