UPDATE project SET name='x';
