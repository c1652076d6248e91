//! An operation on a symmetric matrix as a block, and its kernel, which runs each lane as one job.

use std::iter::zip;
use std::sync::Arc;

use essaim_dense::{FactorizationKind, Intermediates, MatrixAdjoint, Operation};
use essaim_ir::{AdjointArguments, BlockKernel, BlockOperation, BlockUsage, KernelContext, monitor};
use essaim_math::{LANES, Lanes};

use super::cache::{CacheEntry, FactorizationCache};
use super::entries::EntryPrograms;
use super::lanes::{count_distinct_lanes, read_lane, run_jobs, write_lanes};

/// The cost model, in nanoseconds for one lane. A Cholesky factorisation costs the first for each n³ and the second for
/// each n², and a product or solve with one vector costs the third for each n².
const CHOLESKY_CUBIC_COST: f64 = 0.006;
const CHOLESKY_QUADRATIC_COST: f64 = 1.2;
const VECTOR_PASS_COST: f64 = 0.12;
const JOB_BASE_COST: f64 = 200.0;

/// How a matrix is computed from the first inputs of its nodes.
pub struct MatrixSource {
    pub dimension: usize,
    pub input_count: usize,
    /// `None` if the inputs are the distinct entries themselves.
    pub programs: Option<EntryPrograms>,
    pub distinct_count: usize,
    /// The distinct entry at each packed position.
    pub entry_indices: Vec<u32>,
    pub cache: FactorizationCache,
}

/// Its inputs are those of the matrix, then the curvatures, then the vectors.
pub struct MatrixOperation {
    pub source: Arc<MatrixSource>,
    pub operation: Operation,
}

impl MatrixOperation {
    /// The number of inputs that the factorisation depends on.
    pub fn count_key_inputs(&self) -> usize {
        self.source.input_count + self.operation.factorization_kind().count_curvatures(self.source.dimension)
    }

    fn estimate_cholesky_cost(&self) -> f64 {
        let dimension = self.source.dimension as f64;
        (CHOLESKY_CUBIC_COST * dimension + CHOLESKY_QUADRATIC_COST) * dimension * dimension
    }

    /// The cost of the entries' values, and that of their adjoints.
    fn estimate_entry_costs(&self) -> [f64; 2] {
        self.source.programs.as_ref().map_or([0.0; 2], EntryPrograms::estimate_costs)
    }

    /// The part of the cost that a cached factorisation saves. A quadratic form shares that of a determinant.
    pub fn estimate_factorization_cost(&self) -> f64 {
        let cholesky_count = match self.operation {
            Operation::QuadraticForm | Operation::InverseQuadraticForm => return 0.0,
            Operation::WhitenCovariance => 3.0,
            _ => 1.0,
        };
        LANES as f64 * cholesky_count * self.estimate_cholesky_cost() + self.estimate_entry_costs()[0]
    }

    /// The cost for one lane given the factors, which is also that of the adjoints of the vectors.
    fn estimate_evaluation_cost(&self) -> f64 {
        let pass_count = match self.operation {
            Operation::Inverse => return 2.0 * self.estimate_cholesky_cost(),
            Operation::LnDeterminant | Operation::IsIndefinite => 0.0,
            Operation::QuadraticForm | Operation::InverseQuadraticForm => 1.0,
            Operation::DrawConditional { .. } | Operation::WhitenPrecision => 2.0,
            Operation::WhitenCovariance => 4.0,
        };
        JOB_BASE_COST + pass_count * VECTOR_PASS_COST * self.source.dimension.pow(2) as f64
    }

    /// The cost for one lane of the adjoint of the matrix.
    fn estimate_matrix_adjoint_cost(&self) -> f64 {
        let cholesky_count = match self.operation {
            Operation::LnDeterminant => 2.5,
            Operation::WhitenPrecision => 5.0,
            Operation::Inverse => 10.0,
            Operation::WhitenCovariance => 13.0,
            _ => 0.3,
        };
        cholesky_count * self.estimate_cholesky_cost()
    }

    fn needs_matrix_adjoint(&self, usage: &BlockUsage) -> bool {
        usage.adjoint_inputs.first().is_some_and(|&input| (input as usize) < self.count_key_inputs())
    }
}

impl BlockOperation for MatrixOperation {
    fn output_count(&self) -> usize {
        self.operation.count_outputs(self.source.dimension)
    }

    fn estimate_cost(&self, usage: &BlockUsage) -> f64 {
        let pass_count = if usage.adjoint_inputs.is_empty() { 1.0 } else { 2.0 };
        let mut cost = self.estimate_factorization_cost() + LANES as f64 * pass_count * self.estimate_evaluation_cost();
        if self.needs_matrix_adjoint(usage) {
            cost += LANES as f64 * self.estimate_matrix_adjoint_cost() + self.estimate_entry_costs()[1];
        }
        cost
    }

    fn create_kernel(self: Arc<Self>, usage: &BlockUsage) -> Box<dyn BlockKernel> {
        let factor_count =
            if self.operation.factorization_kind() == FactorizationKind::ConditionalCovariance { 2 } else { 1 };
        monitor::require_memory(LANES * factor_count * self.source.dimension.pow(2) * size_of::<f64>());
        Box::new(MatrixKernel {
            needs_matrix_adjoint: self.needs_matrix_adjoint(usage),
            programs: self.source.programs.clone(),
            entries: Vec::new(),
            jobs: (0..LANES).map(|lane| LaneJob { lane, ..LaneJob::default() }).collect(),
            evaluated_count: 0,
            block: self,
        })
    }
}

#[derive(Default)]
struct LaneJob {
    lane: usize,
    inputs: Vec<f64>,
    entry: Option<Arc<CacheEntry>>,
    state: Intermediates,
    outputs: Vec<f64>,
    /// The adjoints of the distinct entries, of the curvatures and of the vectors.
    adjoints: [Vec<f64>; 3],
}

struct MatrixKernel {
    block: Arc<MatrixOperation>,
    needs_matrix_adjoint: bool,
    programs: Option<EntryPrograms>,
    /// The distinct entries that `programs` last computed.
    entries: Vec<Lanes>,
    jobs: Vec<LaneJob>,
    /// The number of jobs in the last evaluation.
    evaluated_count: usize,
}

impl MatrixKernel {
    /// Runs the first `job_count` lanes, and factorises those that are not cached.
    fn evaluate_lanes(&mut self, inputs: &[Lanes], job_count: usize, context: &KernelContext) {
        let MatrixOperation { ref source, operation } = *self.block;
        let (kind, key_count) = (operation.factorization_kind(), self.block.count_key_inputs());
        let (jobs, idle_jobs) = self.jobs.split_at_mut(job_count);
        for job in &mut *jobs {
            read_lane(inputs, job.lane, &mut job.inputs);
            let key = &job.inputs[..key_count];
            let held = job.entry.take().filter(|entry| entry.has_key(kind, key));
            job.entry = held.or_else(|| source.cache.find_entry(kind, key));
        }
        idle_jobs.iter_mut().for_each(|job| job.entry = None);
        let (mut entries, mut job_cost) = (&inputs[..source.input_count], self.block.estimate_evaluation_cost());
        if jobs.iter().any(|job| job.entry.is_none()) {
            job_cost += self.block.estimate_cholesky_cost();
            if let Some(programs) = &mut self.programs {
                self.entries.resize(source.distinct_count, Lanes::ZERO);
                programs.evaluate(entries, &mut self.entries, context);
                entries = &self.entries;
            }
        }
        run_jobs(context, job_cost, jobs, |job| {
            let (key, vectors) = job.inputs.split_at(key_count);
            let entry = job.entry.get_or_insert_with(|| {
                let mut values = Vec::new();
                read_lane(entries, job.lane, &mut values);
                let curvatures = &key[source.input_count..];
                source.cache.insert_entry(kind, key, |factors| {
                    factors.compute(kind, &values, &source.entry_indices, curvatures)
                })
            });
            job.outputs.resize(operation.count_outputs(source.dimension), 0.0);
            operation.evaluate(&entry.factors, vectors, &mut job.outputs, &mut job.state);
        });
        self.evaluated_count = job_count;
    }
}

impl BlockKernel for MatrixKernel {
    fn evaluate(&mut self, inputs: &[Lanes], outputs: &mut [Lanes], context: &mut KernelContext) {
        self.evaluate_lanes(inputs, count_distinct_lanes(inputs), context);
        write_lanes(outputs, self.jobs[..self.evaluated_count].iter().map(|job| &job.outputs[..]));
    }

    fn evaluate_adjoint(&mut self, arguments: AdjointArguments, context: &mut KernelContext) {
        let AdjointArguments { inputs, output_adjoints, input_adjoints, .. } = arguments;
        if self.evaluated_count < count_distinct_lanes(output_adjoints) {
            self.evaluate_lanes(inputs, LANES, context);
        }
        let MatrixOperation { ref source, operation } = *self.block;
        let (key_count, needs_matrix_adjoint) = (self.block.count_key_inputs(), self.needs_matrix_adjoint);
        let matrix_cost = if needs_matrix_adjoint { self.block.estimate_matrix_adjoint_cost() } else { 0.0 };
        let jobs = &mut self.jobs[..self.evaluated_count];
        run_jobs(context, self.block.estimate_evaluation_cost() + matrix_cost, jobs, |job| {
            let factors = &job.entry.as_ref().expect("an evaluation precedes its adjoint").factors;
            let (vectors, mut seeds, mut matrix) = (&job.inputs[key_count..], Vec::new(), MatrixAdjoint::default());
            let [entry_adjoints, curvature_adjoints, vector_adjoints] = &mut job.adjoints;
            read_lane(output_adjoints, job.lane, &mut seeds);
            vector_adjoints.resize(vectors.len(), 0.0);
            let requested_matrix = needs_matrix_adjoint.then_some(&mut matrix);
            operation.evaluate_adjoint(factors, &job.state, vectors, &seeds, vector_adjoints, requested_matrix);
            if needs_matrix_adjoint {
                *entry_adjoints = vec![0.0; source.distinct_count];
                zip(&source.entry_indices, matrix.entries)
                    .for_each(|(&index, adjoint)| entry_adjoints[index as usize] += adjoint);
                *curvature_adjoints = matrix.curvatures;
            }
        });
        let select_part = |part: usize| jobs.iter().map(move |job| &job.adjoints[part][..]);
        write_lanes(&mut input_adjoints[key_count..], select_part(2));
        if needs_matrix_adjoint {
            let (matrix_adjoints, curvature_adjoints) = input_adjoints[..key_count].split_at_mut(source.input_count);
            write_lanes(curvature_adjoints, select_part(1));
            let (parameters, entry_adjoints) = (&inputs[..source.input_count], Vec::from_iter(select_part(0)));
            match &mut self.programs {
                Some(programs) => programs.evaluate_adjoint(parameters, &entry_adjoints, matrix_adjoints, context),
                None => write_lanes(matrix_adjoints, select_part(0)),
            }
            jobs.iter_mut().for_each(|job| job.adjoints[0] = Vec::new());
        }
    }
}
