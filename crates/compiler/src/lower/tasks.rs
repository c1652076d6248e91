//! Demand-driven scheduling of tasks, with cycle detection and a bound on the depth of the call stack.

use super::{EvalError, EvalResult, Lowerer, Task, TaskState};

/// The evaluation depth above which a task is deferred, so that a long recurrence cannot overflow the stack.
pub(super) const MAX_RECURSION_DEPTH: usize = 120;

impl Lowerer<'_, '_> {
    /// Runs `task` and every task that it defers. Suspended tasks wait on `task_stack`, and restart from the beginning.
    pub(super) fn run_to_completion(&mut self, task: Task) {
        let Err(EvalError::Deferred(dependency)) = self.require_task(task) else { return };
        self.suspend_task(task);
        let mut current = dependency;
        loop {
            if let Err(EvalError::Deferred(dependency)) = self.require_task(current) {
                self.suspend_task(current);
                current = dependency;
            } else {
                let Some(resumed) = self.task_stack.pop() else { return };
                *self.task_state_mut(resumed) = TaskState::Pending;
                current = resumed;
            }
        }
    }

    /// Calls `action`, from outside any task, until none of the tasks that it needs is deferred.
    #[inline]
    pub(super) fn complete<T>(&mut self, action: impl Fn(&mut Self) -> EvalResult<T>) -> EvalResult<T> {
        loop {
            match action(self) {
                Err(EvalError::Deferred(task)) => self.run_to_completion(task),
                result => return result,
            }
        }
    }

    /// A suspended task counts as running, so that a cycle through it is detected.
    fn suspend_task(&mut self, task: Task) {
        *self.task_state_mut(task) = TaskState::Running;
        self.task_stack.push(task);
    }

    fn task_state_mut(&mut self, task: Task) -> &mut TaskState {
        match task {
            Task::Layout(variable) => &mut self.variables[variable].layout_state,
            Task::Instance(instance) => &mut self.instances[instance as usize].state,
        }
    }

    /// Runs `task` unless it is already done.
    #[inline]
    pub(super) fn require_task(&mut self, task: Task) -> EvalResult<()> {
        let state = *self.task_state_mut(task);
        match state {
            TaskState::Done => Ok(()),
            TaskState::Failed => Err(EvalError::Reported),
            TaskState::Running => Err(self.diagnose_cycle(task).into()),
            _ if self.recursion_depth > MAX_RECURSION_DEPTH => Err(EvalError::Deferred(task)),
            TaskState::Pending | TaskState::Templated => self.execute_task(task),
        }
    }

    fn execute_task(&mut self, task: Task) -> EvalResult<()> {
        essaim_ir::monitor::record_work(4);
        *self.task_state_mut(task) = TaskState::Running;
        self.task_stack.push(task);
        self.recursion_depth += 1;
        let result = match task {
            Task::Layout(variable) => self.lay_out_variable(variable),
            Task::Instance(instance) => self.with_instance(instance, |lowerer, relation, counters| {
                lowerer.lower_instance(instance, relation, counters)
            }),
        };
        self.recursion_depth -= 1;
        self.task_stack.pop();
        let result = result.map_err(|error| self.report_error(error));
        *self.task_state_mut(task) = match result {
            Ok(()) => TaskState::Done,
            Err(EvalError::Deferred(_)) => TaskState::Pending,
            Err(_) => TaskState::Failed,
        };
        result
    }
}
