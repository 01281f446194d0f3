"""What every suite shares: the definition of a case, and the code that runs, checks, times and reports one."""
