UPDATE w SET name='x';
